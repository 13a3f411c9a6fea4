"""Learn a network from a cohort."""

import os
import shutil
from pathlib import Path
from typing import Any

from cohortreg import layout
from cohortreg.config import Fit, LinearStage, NetworkName, Settings, Training
from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.io.model import Model
from cohortreg.io.sheet import read_sheet
from cohortreg.progress import Progress, silent
from cohortreg.stages.outputs import check_targets
from cohortreg.stages.training_inputs import open_training_set
from cohortreg.stages.training_set import training_set


def fit(
    sheet: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    method: NetworkName = "gmm-coregnet",
    reference: str | None = None,
    linear: LinearStage = "rigid",
    threads: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    **training: Any,
) -> Model:
    """Train a network on a sheet's subjects, and write it with a plot of its losses.

    After a kill, the same call goes on from the last checkpoint to the same model.

    Args:
        sheet: one row for each subject; those whose `split` is `test` are left out.
        output: the model's file.
        reference: the contrast that stays still; by default, the sheet's first.
        linear: the stage that aligns each subject before the network sees it.
        training: any key of a config's `training`, such as `epochs=20`.

    Raises:
        InputError: with the file or setting at fault, and the fix.
    """
    Fit.checked({"method": method, "reference": reference}, "fit")
    recipe = Training.checked(training, "fit")
    settings = Settings.checked({"linear": linear, "device": device, "threads": threads}, "fit")
    settings = settings.model_copy(update={"threads": usable_threads(threads)})
    table, output = read_sheet(Path(sheet)), Path(output)
    contrasts = table.reference_first(reference, "fit")
    chosen = training_set(table.subjects, contrasts, [method], recipe.seed)
    inputs, spacing = open_training_set(chosen, recipe.spacing_mm)
    if output.is_dir():
        raise InputError(f"{output}: is a folder; name a file for the model, such as model.npz")
    files = [Path(sheet), *(file for s in table.subjects for file in s.files.values())]
    check_targets([layout.losses_file(output), output], files, overwrite)

    # These bring torch, which bad input should not have to wait for.
    from cohortreg.report.curves import draw_losses
    from cohortreg.stages.align import choose_device, torch_threads
    from cohortreg.stages.examples import Examples
    from cohortreg.stages.intensity_prior import learn_prior
    from cohortreg.stages.prepare import prepare
    from cohortreg.stages.train import train

    choose_device(device)
    work = output.with_name(f"{output.name}.cohortreg-partial")
    prior, checkpoint = work / layout.INTENSITY_PRIOR, work / "checkpoint.pt"
    with torch_threads(usable_threads(threads)):
        prepare(work, chosen, inputs, spacing, settings, progress)
        examples = Examples.load(work)
        if method == "gmm-coregnet":
            learn_prior(examples, prior)
        model = train(method, examples, recipe, prior, checkpoint, output, device, progress)
    draw_losses({method: model}, [layout.losses_file(output)])
    shutil.rmtree(work)
    return model
