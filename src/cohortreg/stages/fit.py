"""Learn a network or a deformation prior from a cohort."""

import os
import shutil
from pathlib import Path
from typing import Any

from cohortreg import layout
from cohortreg.config.learning import PriorLearning, Training
from cohortreg.config.methods import PRIORS, WITH_MIXTURE, LearnedName
from cohortreg.config.runs import Fit, LinearStage, Settings
from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.io.model import Model
from cohortreg.io.prior_file import PriorFile
from cohortreg.io.sheet import read_sheet
from cohortreg.progress import Progress, silent
from cohortreg.stages.outputs import check_targets
from cohortreg.stages.prior_sources import prior_subjects
from cohortreg.stages.training_inputs import open_training_set
from cohortreg.stages.training_set import TrainingSet, training_set


def fit(
    sheet: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    method: LearnedName = "gmm-coregnet",
    reference: str | None = None,
    linear: LinearStage = "rigid",
    threads: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    **own: Any,
) -> Model | PriorFile:
    """Learn from a sheet's subjects, and write the file with a plot of its losses or clusters.

    After a kill, a network's training goes on from its last checkpoint to the same model.

    Args:
        sheet: one row for each subject; those whose `split` is `test` are left out.
        output: the model's file.
        reference: the contrast that stays still; by default, the sheet's first.
        linear: the stage that aligns each subject before anything is learned from it.
        own: any key of a config's `training`, such as `epochs=20`, or of its `prior`.

    Raises:
        InputError: with the file or setting at fault, and the fix.
    """
    Fit.checked({"method": method, "reference": reference}, "fit")
    recipe = (PriorLearning if method in PRIORS else Training).checked(own, "fit")
    settings = Settings.checked({"linear": linear, "device": device, "threads": threads}, "fit")
    settings = settings.model_copy(update={"threads": usable_threads(threads)})
    table, output = read_sheet(Path(sheet), warps_suffice=method in PRIORS), Path(output)
    contrasts = table.reference_first(reference, "fit") if table.contrasts else []
    if output.is_dir():
        raise InputError(f"{output}: is a folder; name a file for the model, such as model.npz")
    files = [Path(sheet), *(f for s in table.subjects for f in (*s.files.values(), s.warp) if f)]
    picture = (layout.clusters_file if method in PRIORS else layout.losses_file)(output)
    check_targets([picture, output], files, overwrite)
    if isinstance(recipe, Training):
        chosen = training_set(table.subjects, contrasts, [method], recipe.seed)
        chosen = chosen.needed_by([method], recipe.taught_subjects)
        return _fit_network(
            method, chosen, Training(**recipe.for_method(method)), settings, output, progress
        )
    subjects = prior_subjects(table.subjects, contrasts)

    # These bring torch, which bad input should not have to wait for.
    from cohortreg.stages.align import torch_threads
    from cohortreg.stages.learn_prior import learn_deformations

    with torch_threads(usable_threads(threads)):
        return learn_deformations(subjects, contrasts, recipe, settings, output, progress)


def _fit_network(
    method: str,
    chosen: TrainingSet,
    recipe: Training,
    settings: Settings,
    output: Path,
    progress: Progress,
) -> Model:
    inputs, spacing = open_training_set(chosen, recipe.spacing_mm, [method])

    from cohortreg.report.curves import draw_losses
    from cohortreg.stages.align import choose_device, torch_threads
    from cohortreg.stages.examples import Examples
    from cohortreg.stages.intensity_prior import learn_prior
    from cohortreg.stages.prepare import prepare
    from cohortreg.stages.train import train

    choose_device(settings.device)
    work = output.with_name(f"{output.name}.cohortreg-partial")
    prior, checkpoint = work / layout.INTENSITY_PRIOR, work / "checkpoint.pt"
    with torch_threads(usable_threads(settings.threads)):
        prepare(work, chosen, inputs, spacing, settings, progress)
        examples = Examples.load(work)
        if method in WITH_MIXTURE:
            learn_prior(examples, prior)
        model = train(
            method, examples, recipe, prior, checkpoint, output, settings.device, progress
        )
    draw_losses({method: model}, [layout.losses_file(output)])
    shutil.rmtree(work)
    return model
