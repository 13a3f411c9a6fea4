def priors_needs(w):
    return asked.to_learn_priors(plan, w.dataset)


def pairs_needs(w):
    return asked.to_register_pairs(plan, w.dataset, w.row)


rule learn_priors:
    input:
        rules.dataset.output,
    output:
        ROOT + "/{dataset}/priors/deformation_prior.npz",
    log:
        ROOT + "/logs/{dataset}/learn_priors.log",
    benchmark:
        ROOT + "/logs/{dataset}/learn_priors.tsv"
    priority: 3
    conda:
        CPU_ENVIRONMENT
    threads: plan.config.threads
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(priors_needs),
        runtime=minutes(priors_needs),
    params:
        job=lambda w: plan.priors_job(w.dataset),
    shell:
        "stage learn_priors {threads} {params.job:q} {input} {output} > {log} 2>&1"


rule register_pairs:
    input:
        rules.dataset.output,
        rules.learn_priors.output,
    output:
        ROOT + "/{dataset}/pairs/{row}/scores.json",
    log:
        ROOT + "/logs/{dataset}/pairs/{row}.log",
    benchmark:
        ROOT + "/logs/{dataset}/pairs/{row}.tsv"
    conda:
        environment(method_of)
    container:
        image(method_of)
    threads: lambda w: threads_for(method_of(w), plan.config.threads)
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(pairs_needs),
        runtime=minutes(pairs_needs),
        gpu=gpus(method_of),
    params:
        job=lambda w: plan.pairs_job(w.dataset, w.row),
    shell:
        "stage register_pairs {threads} {params.job:q} {input} {output} > {log} 2>&1"


rule pair_figures:
    input:
        lambda w: plan.test_scores(w.dataset),
    output:
        report(ROOT + "/figures/{dataset}-clusters.png", category="Figures"),
        report(ROOT + "/figures/{dataset}-results.png", category="Figures"),
    log:
        ROOT + "/logs/{dataset}/figures.log",
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(priors_needs),
        runtime=minutes(priors_needs),
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage pair_figures {threads} {params.config:q} {wildcards.dataset} > {log} 2>&1"
