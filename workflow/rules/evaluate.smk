rule evaluate:
    input:
        validation=rules.validate.output,
        records=results("results/{method}/{subject}/registration.json"),
        scores=results("results/scores/{method}/{subject}.json") if plan.study.demo else [],
    output:
        summary="results/summary.tsv",
        metrics="results/metrics.tsv",
    log:
        "results/logs/evaluate.log",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage evaluate {threads} {params.config:q} > {log} 2>&1"


rule report:
    input:
        rules.evaluate.output,
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage report {threads} {params.config:q} > {log} 2>&1"
