include: "register.smk"
include: "evaluate.smk"


if plan.trained:

    include: "fit.smk"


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
