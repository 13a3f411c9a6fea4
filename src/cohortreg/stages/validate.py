"""Check every subject's headers, before any long work."""

from collections.abc import Iterator

from cohortreg.config.runs import Settings
from cohortreg.errors import InputError
from cohortreg.stages.inputs import open_inputs
from cohortreg.stages.needs import check_needs
from cohortreg.stages.plan import Plan

COLUMNS = ("subject", "level", "message")


def findings(plan: Plan) -> Iterator[dict[str, str]]:
    """Rows of `COLUMNS`. A subject with an `error` will fail; the others do not wait for it."""
    for folder, subject in plan.subjects.items():
        if reason := plan.skip_reason(folder):
            found = [("skipped", reason)]
        else:
            try:
                inputs = open_inputs(**plan.sources(folder))
                found = [("note", f"{s.source}: {n}") for s in inputs.everything for n in s.notes]
                for method in plan.methods:
                    if reason := plan.skip_reason(folder, method):
                        found.append(("skipped", reason))
                    elif method not in plan.trained:
                        check_needs(inputs, Settings(**plan.settings(method)))
            except InputError as error:
                found = [("error", line) for line in str(error).splitlines()]
        yield from (dict(zip(COLUMNS, (subject.id, *row), strict=True)) for row in found)
