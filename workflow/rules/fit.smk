# The scans are no inputs here: `subjects` follows them, and leaves the test subjects out.
rule prepare:
    output:
        "results/examples/examples.json",
    log:
        "results/logs/prepare.log",
    benchmark:
        "results/benchmarks/prepare.tsv"
    group:
        "examples"
    conda:
        CPU_ENVIRONMENT
    threads: plan.study.threads
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(pass_needs),
        runtime=minutes(pass_needs),
    params:
        config=lambda _: plan.examples_config(),
        subjects=lambda _: plan.examples_key(),
    shell:
        "stage prepare {threads} {params.config:q} {output} > {log} 2>&1"


rule intensity_prior:
    input:
        rules.prepare.output,
    output:
        "results/models/intensity_prior.npz",
    log:
        "results/logs/intensity_prior.log",
    group:
        "examples"
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(pass_needs),
        runtime=minutes(pass_needs),
    shell:
        "stage intensity_prior {threads} {input} {output} > {log} 2>&1"


rule train:
    input:
        rules.prepare.output,
        rules.intensity_prior.output,
    output:
        "results/models/{method}.npz",
    log:
        "results/logs/train/{method}.log",
    benchmark:
        "results/benchmarks/train/{method}.tsv"
    wildcard_constraints:
        method="|".join(plan.networks),
    conda:
        environment(method_of)
    container:
        image(method_of)
    threads: plan.study.threads
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(training_needs),
        runtime=minutes(training_needs),
        gpu=gpus(method_of),
    params:
        job=lambda wildcards: plan.training_job(wildcards.method),
    shell:
        "stage train {threads} {params.job:q} {input} {output} > {log} 2>&1"
