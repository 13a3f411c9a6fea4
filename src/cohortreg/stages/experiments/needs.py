"""What each job of the experiments asks a cluster for."""

from cohortreg.config.learning import Training
from cohortreg.stages.experiments.config import Bone, BrainWeb, Carotid
from cohortreg.stages.experiments.plan import ExperimentPlan
from cohortreg.stages.plan import on_gpu
from cohortreg.stages.resources import Needs, Size, for_prior, for_subject, for_training


def _size(plan: ExperimentPlan, name: str) -> tuple[Size, list[int]]:
    """Of one case, and the most cases that each split can have."""
    source = plan.config.datasets[name]
    if isinstance(source, Carotid):
        return Size.alike(source.shape, 4), source.cases
    if isinstance(source, BrainWeb):
        return Size.alike((192, 160), 3), source.cases
    if isinstance(source, Bone):
        return Size.alike((128, 96), 2), source.cases
    own = plan.own_scans(name)
    assert own is not None
    sheet = own[1]
    cases = getattr(source, "copies", 1) * len(sheet.subjects)
    splits = [cases] * 2 if plan.has_pairs(name) else [cases, cases // 2, cases // 2]
    return Size.of(sheet.subjects[0], sheet.contrasts), splits


def to_pass(plan: ExperimentPlan, name: str) -> Needs:
    """To go through all cases once."""
    size, cases = _size(plan, name)
    return for_subject(size).repeated(sum(cases))


def to_register(plan: ExperimentPlan, name: str, row: str, run: str) -> Needs:
    size, cases = _size(plan, name)
    count = sum(cases[:2]) if run == "rest" else max(cases[1:])
    return for_subject(size, plan.method(name, row)).repeated(count)


def to_train(plan: ExperimentPlan, name: str, row: str, candidate: int) -> Needs:
    (size, cases), training = _size(plan, name), Training(**plan.training(name, row, candidate))
    return for_training(
        size, cases[0], plan.method(name, row), training, on_gpu(plan.config.device)
    )


def to_segment(plan: ExperimentPlan, name: str) -> Needs:
    (size, cases), settings = _size(plan, name), plan.config.datasets[name].segmentation
    assert settings is not None
    return for_training(size, cases[0], "transbts", settings, on_gpu(plan.config.device))


def to_learn_priors(plan: ExperimentPlan, name: str) -> Needs:
    size, cases = _size(plan, name)
    return for_prior(size, 1).repeated(1 if len(size.shape) == 2 else 3 * cases[0])


def to_register_pairs(plan: ExperimentPlan, name: str, row: str) -> Needs:
    size, (training, test) = _size(plan, name)
    tuning = 3 * (plan.config.datasets[name].tuning_cases or training)
    runs = test + len(plan.candidates(name, row)) * tuning
    return for_subject(size, plan.method(name, row)).repeated(runs)
