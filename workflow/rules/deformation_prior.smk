def prior_needs(wildcards):
    return plan.prior_needs()


# The files are no inputs here: `subjects` follows them, and leaves the test subjects out.
rule deformation_prior:
    output:
        "results/models/deformation_prior.npz",
    log:
        "results/logs/deformation_prior.log",
    benchmark:
        "results/benchmarks/deformation_prior.tsv"
    conda:
        CPU_ENVIRONMENT
    threads: plan.study.threads
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(prior_needs),
        runtime=minutes(prior_needs),
    params:
        config=lambda _: plan.prior_config(),
        subjects=lambda _: plan.prior_key(),
    shell:
        "stage deformation_prior {threads} {params.config:q} {output} > {log} 2>&1"
