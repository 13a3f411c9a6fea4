rule evaluate:
    input:
        validation=rules.validate.output,
        records=results("results/{method}/{subject}/registration.json"),
        scores=results("results/scores/{method}/{subject}.json") if plan.study.demo else [],
    output:
        summary=report("results/summary.tsv", category="Tables"),
        metrics=report("results/metrics.tsv", category="Tables"),
    log:
        "results/logs/evaluate.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage evaluate {threads} {params.config:q} > {log} 2>&1"


rule report:
    input:
        rules.evaluate.output,
    output:
        report("results/report.html", category="Figures"),
    log:
        "results/logs/report.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage report {threads} {params.config:q} > {log} 2>&1"
