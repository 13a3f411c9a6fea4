from cohortreg.stages.experiments import needs as asked

ROOT = str(plan.root)


def method_of(w):
    return plan.method(w.dataset, w.row)


def pass_needs(w):
    return asked.to_pass(plan, w.dataset)


def split_needs(w):
    return asked.to_register(plan, w.dataset, w.row, w.run)


def segmentation_needs(w):
    return asked.to_segment(plan, w.dataset)


def segmenter(w):
    return "transbts"


def training_needs(w):
    return asked.to_train(plan, w.dataset, w.row, int(w.candidate))


wildcard_constraints:
    dataset="|".join(map(re.escape, plan.config.datasets)),
    row="[^/]+",
    candidate=r"\d+",
    run=r"test|rest|validation-\d+",


rule download:
    output:
        directory(plan.downloads),
    log:
        ROOT + "/logs/download.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        site=lambda _: plan.config.brainweb_site,
    shell:
        "stage download {threads} {params.site:q} {output} > {log} 2>&1"


rule dataset:
    input:
        lambda w: plan.downloaded(w.dataset),
    output:
        ROOT + "/{dataset}/data/subjects.tsv",
    log:
        ROOT + "/logs/{dataset}/dataset.log",
    priority: 3
    group:
        "{dataset}-data"
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(pass_needs),
        runtime=minutes(pass_needs),
    params:
        job=lambda w: plan.data_job(w.dataset),
    shell:
        "stage dataset {threads} {params.job:q} {output} > {log} 2>&1"


rule prepare:
    input:
        rules.dataset.output,
    output:
        ROOT + "/{dataset}/examples/examples.json",
    log:
        ROOT + "/logs/{dataset}/prepare.log",
    priority: 3
    group:
        "{dataset}-data"
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
    params:
        revision=REVISIONS["examples"],
    shell:
        "stage prepare_dataset {threads} {input} {output} > {log} 2>&1"


rule intensity_prior:
    input:
        rules.prepare.output,
    output:
        ROOT + "/{dataset}/intensity_prior.npz",
    log:
        ROOT + "/logs/{dataset}/intensity_prior.log",
    priority: 3
    group:
        "{dataset}-data"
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
        ROOT + "/{dataset}/models/{row}.{candidate}.npz",
    log:
        ROOT + "/logs/{dataset}/train/{row}.{candidate}.log",
    benchmark:
        ROOT + "/logs/{dataset}/train/{row}.{candidate}.tsv"
    priority: 2
    conda:
        environment(method_of)
    container:
        image(method_of)
    threads: plan.config.threads
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(training_needs),
        runtime=minutes(training_needs),
        gpu=gpus(method_of),
    params:
        job=lambda w: plan.training_job(w.dataset, w.row, int(w.candidate)),
    shell:
        "stage train {threads} {params.job:q} {input} {output} > {log} 2>&1"


rule register_split:
    input:
        sheet=rules.dataset.output,
        chosen_from=lambda w: plan.run_inputs(w.dataset, w.row, w.run),
    output:
        ROOT + "/{dataset}/runs/{row}/{run}/run.json",
    log:
        ROOT + "/logs/{dataset}/register/{row}/{run}.log",
    benchmark:
        ROOT + "/logs/{dataset}/register/{row}/{run}.tsv"
    group:
        "{dataset}-{row}-{run}"
    conda:
        environment(method_of)
    container:
        image(method_of)
    threads: lambda w: threads_for(method_of(w), plan.config.threads)
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(split_needs),
        runtime=minutes(split_needs),
        gpu=gpus(method_of),
    params:
        job=lambda w: plan.run_job(w.dataset, w.row, w.run),
    shell:
        "stage register_split {threads} {params.job:q} {input.sheet} {output} > {log} 2>&1"


rule score_split:
    input:
        rules.register_split.output,
        rules.dataset.output,
    output:
        ROOT + "/{dataset}/runs/{row}/{run}/scores.json",
    log:
        ROOT + "/logs/{dataset}/score/{row}/{run}.log",
    group:
        "{dataset}-{row}-{run}"
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(split_needs),
        runtime=minutes(split_needs),
    params:
        revision=REVISIONS["scores"],
    shell:
        "stage score_split {threads} {input} {output} > {log} 2>&1"


rule segment:
    input:
        rules.dataset.output,
        ROOT + "/{dataset}/runs/{row}/rest/run.json",
        ROOT + "/{dataset}/runs/{row}/test/run.json",
    output:
        ROOT + "/{dataset}/runs/{row}/segmentation/scores.json",
    log:
        ROOT + "/logs/{dataset}/segment/{row}.log",
    benchmark:
        ROOT + "/logs/{dataset}/segment/{row}.tsv"
    priority: 1
    conda:
        environment(segmenter)
    container:
        image(segmenter)
    threads: plan.config.threads
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(segmentation_needs),
        runtime=minutes(segmentation_needs),
        gpu=gpus(segmenter),
    params:
        job=lambda w: plan.segmentation_job(w.dataset),
    shell:
        "stage segment {threads} {params.job:q} {input} {output} > {log} 2>&1"


rule score_truth:
    input:
        rules.dataset.output,
    output:
        ROOT + "/{dataset}/ceiling.json",
    log:
        ROOT + "/logs/{dataset}/ceiling.log",
    group:
        "{dataset}-data"
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(pass_needs),
        runtime=minutes(pass_needs),
    params:
        revision=REVISIONS["scores"],
    shell:
        "stage score_truth {threads} {input} {output} > {log} 2>&1"


rule tables:
    input:
        [plan.scores(name) for name in plan.wanted],
    output:
        metrics=report(ROOT + "/tables/metrics.tsv", category="Tables"),
        main=report([file for name in plan.wanted for file in plan.tables(name)], category="Tables"),
    log:
        ROOT + "/logs/tables.log",
    localrule: True
    conda:
        CPU_ENVIRONMENT
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage tables {threads} {params.config:q} {output.metrics} > {log} 2>&1"


rule figures:
    input:
        rules.intensity_prior.output,
        lambda w: plan.test_scores(w.dataset),
    output:
        report(ROOT + "/figures/{dataset}-contours.png", category="Figures"),
        report(ROOT + "/figures/{dataset}-mixture.png", category="Figures"),
    log:
        ROOT + "/logs/{dataset}/figures.log",
    conda:
        CPU_ENVIRONMENT
    resources:
        local_cpus=cpus,
        mem_mb=megabytes(pass_needs),
        runtime=minutes(pass_needs),
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage figures {threads} {params.config:q} {wildcards.dataset} > {log} 2>&1"


include: "priors.smk"


TARGETS = [
    *rules.tables.output,
    *expand(rules.figures.output, dataset=[n for n in plan.wanted if not plan.has_pairs(n)]),
    *expand(rules.pair_figures.output, dataset=[n for n in plan.wanted if plan.has_pairs(n)]),
]


onsuccess:
    if not plan.config.only and plan.lacking_data:
        print(
            f"Left out, since no folder of real scans holds them: {', '.join(plan.lacking_data)}"
        )
    print(f"Tables and figures: {plan.root.absolute()}")
