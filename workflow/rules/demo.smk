rule simulate:
    output:
        reference="results/demo/{subject}/T1.nii.gz",
        moving=multiext("results/demo/{subject}/", "T2.nii.gz", "PD.nii.gz"),
    log:
        "results/logs/simulate/{subject}.log",
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(demo_needs),
        runtime=minutes(demo_needs),
    params:
        demo=lambda _: plan.study.demo.model_dump_json(exclude={"subjects"}),
        revision=REVISIONS["simulators"],
    shell:
        "stage simulate {threads} {params.demo:q} {output.reference} > {log} 2>&1"


rule score:
    input:
        record=rules.register.output,
        reference=rules.simulate.output.reference,
    output:
        "results/scores/{method}/{subject}.json",
    log:
        "results/logs/score/{method}/{subject}.log",
    group:
        "{method}-{subject}"
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(demo_needs),
        runtime=minutes(demo_needs),
    params:
        revision=REVISIONS["scores"],
    shell:
        "stage score {threads} {input.record} {input.reference} {output} > {log} 2>&1"
