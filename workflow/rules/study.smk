def method_of(wildcards):
    return wildcards.method


cached_needs = functools.cache(plan.needs)


def subject_needs(wildcards):
    return cached_needs(wildcards.method, wildcards.subject)


def pass_needs(wildcards):
    return plan.training_needs()


def training_needs(wildcards):
    return plan.training_needs(wildcards.method)


def demo_needs(wildcards):
    return plan.needs("joint", wildcards.subject)


def results(pattern):
    return [pattern.format(method=method, subject=subject) for method, subject in plan.runnable]


def conclude(failed):
    from cohortreg.stages import summarise

    summarise.conclude(plan, failed)


include: "register.smk"
include: "evaluate.smk"


if plan.networks:

    include: "fit.smk"


if plan.learns_prior:

    include: "deformation_prior.smk"


if plan.study.demo:

    include: "demo.smk"


wildcard_constraints:
    method="|".join(plan.methods),
    subject="[A-Za-z0-9._-]+",


# Every subject is named, or one that failed would not be tried again once the report exists.
TARGETS = [*rules.evaluate.input, *rules.evaluate.output, *rules.report.output]


onsuccess:
    conclude(failed=False)


onerror:
    conclude(failed=True)
