# The scans are no inputs here: `subjects` follows them, and leaves the test subjects out.
rule prepare:
    output:
        "results/examples/examples.json",
    log:
        "results/logs/prepare.log",
    benchmark:
        "results/benchmarks/prepare.tsv"
    conda:
        "../../envs/cpu.yaml"
    threads: plan.study.threads
    resources:
        local_cpus=cpus,
        mem_mb=TRAINING_MEGABYTES,
        runtime=LONG_MINUTES,
        gpu=gpu_for(plan.study.device),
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
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
        runtime=LONG_MINUTES,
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
        method="|".join(plan.trained),
    conda:
        "../../envs/cpu.yaml"
    threads: plan.study.threads
    resources:
        local_cpus=cpus,
        mem_mb=TRAINING_MEGABYTES,
        runtime=LONG_MINUTES,
        gpu=gpu_for(plan.study.device),
    params:
        job=lambda wildcards: plan.training_job(wildcards.method),
    shell:
        "stage train {threads} {params.job:q} {input} {output} > {log} 2>&1"
