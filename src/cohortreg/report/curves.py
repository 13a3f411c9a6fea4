"""Loss curves."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cohortreg.io.model import Model
from cohortreg.report.figure import panels


def draw_losses(models: Mapping[str, Model], paths: Iterable[Path]) -> None:
    with panels(paths, 1, len(models), 3.4, 2.4) as (_, axes):
        for axis, (name, model) in zip(axes.flat, models.items(), strict=True):
            steps = [check["step"] for check in model.history]
            axis.plot(
                steps[1:], [check["training"] for check in model.history[1:]], label="training"
            )
            axis.plot(steps, [check["validation"] for check in model.history], label="validation")
            axis.axvline(model.best_step, color="grey", linestyle=":", label="weights kept")
            axis.set(
                xlabel="Step", ylabel="Loss", title=name + "\n(undertrained)" * model.undertrained
            )
        axes.flat[0].legend(frameon=False)
