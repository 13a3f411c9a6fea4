"""Train a network on prepared examples, from its checkpoint if there is one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from cohortreg.config.learning import Training
from cohortreg.config.methods import TRAINED_ON_LABELS
from cohortreg.errors import InputError
from cohortreg.io.atomic import atomic_file
from cohortreg.io.model import Model, write_model
from cohortreg.networks.batch import Cutter, Example
from cohortreg.networks.catalogue import make_network
from cohortreg.networks.gmm_coregnet import WithMixture
from cohortreg.networks.lessons import LessonCutter
from cohortreg.networks.network import Learner
from cohortreg.networks.pyramid import PyramidNet
from cohortreg.networks.training import Feed, Trainer, undertrained
from cohortreg.progress import Progress, silent
from cohortreg.stages.align import choose_device
from cohortreg.stages.examples import Examples
from cohortreg.stages.intensity_prior import read_prior
from cohortreg.stages.plan import REVISIONS, digest
from cohortreg.stages.register import versions
from cohortreg.stages.teach import teach

RESIDENT_SHARE = 0.4


def _resident(examples: Sequence[Example], device: torch.device) -> Sequence[Example]:
    """On a GPU, if they leave most of it free; else they stay on disk."""
    if device.type != "cuda":
        return examples
    size = sum(example.images.nbytes + example.classes.nbytes for example in examples)
    fits = size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
    return [example.on(device) for example in examples] if fits else examples


def make_feed(network: Learner, examples: Examples, device: torch.device) -> Feed:
    kind = LessonCutter if isinstance(network, PyramidNet) else Cutter
    splits = (_resident(split, device) for split in (examples.training, examples.validation))
    cutter = kind(network.cohort, network.patch, device)
    return Feed(next(splits), next(splits), cutter, network.to(device))


def run_training(feed: Feed, key: str, checkpoint: Path, progress: Progress) -> Trainer:
    """Go on from the checkpoint, unless it is of other scans or settings than `key` stands for."""
    trainer = Trainer(feed)
    if checkpoint.exists():
        stored = torch.load(checkpoint, feed.cutter.device, weights_only=True)
        if stored["key"] == key:
            trainer.restore(stored)

    def save() -> None:
        with atomic_file(checkpoint) as partial:
            torch.save(trainer.state() | {"key": key}, partial)

    trainer.run(save, progress)
    return trainer


def train(
    method: str,
    examples: Examples,
    training: Training,
    prior: Path,
    checkpoint: Path,
    output: Path,
    device: str,
    progress: Progress = silent,
) -> Model:
    """Only a network with a mixture reads `prior`."""
    cohort, chosen, teaching = examples.cohort, choose_device(device), 0.0
    if method in TRAINED_ON_LABELS:
        structures = [label for label in cohort.structures if label != 0 or training.background]
        if len(structures) < 2:
            raise InputError(f"{method} needs two structures or more in view of all the scans")
        cohort = replace(cohort, structures=structures)
    network = make_network(method, cohort, training).to(chosen)
    if isinstance(network, WithMixture):
        network.start_from(read_prior(prior, cohort.structures))
    if isinstance(network, PyramidNet):
        examples, teaching = teach(examples, training.taught_subjects, chosen, progress)
    key = digest([method, REVISIONS[method], examples.key, examples.training.names, training])
    trainer = run_training(make_feed(network, examples, chosen), key, checkpoint, progress)
    provenance = {
        "subjects": {"training": len(examples.training), "validation": len(examples.validation)},
        "sha256": examples.sha256,
        "seconds": round(trainer.seconds + teaching, 1),
        "device": str(chosen),
        "threads": torch.get_num_threads(),
        "versions": versions(method),
    }
    history = trainer.history
    model = Model(method, cohort, training, history, undertrained(history), provenance)
    write_model(output, model, {name: x.cpu().numpy() for name, x in trainer.best.items()})
    checkpoint.unlink(missing_ok=True)
    return model
