# First by priority, not as an input of `register`: a plain input would rerun every subject when one
# is added, and behind an ancient() one Snakemake overlooks a subject's own changes.
rule validate:
    input:
        sheet=plan.study.sheet or [],
        scans=plan.inputs(*plan.subjects),
    output:
        "results/validation.tsv",
    log:
        "results/logs/validate.log",
    priority: 100
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage validate {threads} {params.config:q} {output} 2>&1 | tee {log}"


rule register:
    input:
        scans=lambda wildcards: plan.inputs(wildcards.subject),
        model=lambda wildcards: [plan.model(m) for m in plan.trained if m == wildcards.method],
    output:
        "results/{method}/{subject}/registration.json",
    log:
        "results/logs/register/{method}/{subject}.log",
    benchmark:
        "results/benchmarks/register/{method}/{subject}.tsv"
    group:
        "{method}-{subject}" if plan.study.demo else None
    conda:
        environment(method_of)
    container:
        image(method_of)
    threads: lambda wildcards: threads_for(wildcards.method, plan.study.threads)
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(subject_needs),
        runtime=minutes(subject_needs),
        gpu=gpus(method_of),
    params:
        job=lambda wildcards: plan.job(wildcards.method, wildcards.subject),
    shell:
        "stage register {threads} {params.job:q} {output} > {log} 2>&1"
