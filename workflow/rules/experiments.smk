ROOT = str(plan.root)


wildcard_constraints:
    dataset="|".join(map(re.escape, plan.config.datasets)),
    row="[^/]+",
    candidate=r"\d+",
    run=r"test|validation-\d+",


rule download:
    output:
        directory(plan.downloads),
    log:
        ROOT + "/logs/download.log",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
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
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
        runtime=LONG_MINUTES,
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
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
        runtime=LONG_MINUTES,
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
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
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
        "../../envs/cpu.yaml"
    threads: plan.config.threads
    resources:
        local_cpus=cpus,
        mem_mb=TRAINING_MEGABYTES,
        runtime=LONG_MINUTES,
        gpu=gpu_for(plan.config.device),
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
    conda:
        "../../envs/cpu.yaml"
    threads: plan.config.threads
    resources:
        local_cpus=cpus,
        runtime=LONG_MINUTES,
        gpu=lambda w: gpu_for(plan.device(w.dataset, w.row)),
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
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
    params:
        revision=SCORE_REVISION,
    shell:
        "stage score_split {threads} {input} {output} > {log} 2>&1"


rule score_truth:
    input:
        rules.dataset.output,
    output:
        ROOT + "/{dataset}/ceiling.json",
    log:
        ROOT + "/logs/{dataset}/ceiling.log",
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
    params:
        revision=SCORE_REVISION,
    shell:
        "stage score_truth {threads} {input} {output} > {log} 2>&1"


rule tables:
    input:
        [plan.scores(name) for name in plan.wanted],
    output:
        ROOT + "/tables/metrics.tsv",
    log:
        ROOT + "/logs/tables.log",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage tables {threads} {params.config:q} {output} > {log} 2>&1"


rule figures:
    input:
        rules.intensity_prior.output,
        lambda w: plan.test_scores(w.dataset),
    output:
        multiext(ROOT + "/figures/{dataset}-", "contours.png", "mixture.png"),
    log:
        ROOT + "/logs/{dataset}/figures.log",
    conda:
        "../../envs/cpu.yaml"
    resources:
        local_cpus=cpus,
    params:
        config=lambda _: plan.config_json(),
    shell:
        "stage figures {threads} {params.config:q} {wildcards.dataset} > {log} 2>&1"


TARGETS = [*rules.tables.output, *expand(rules.figures.output, dataset=plan.wanted)]


onsuccess:
    print(f"Tables and figures: {plan.root.absolute()}")
