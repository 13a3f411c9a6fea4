"""Train a network on prepared examples, from its checkpoint if there is one."""

from dataclasses import replace
from pathlib import Path

import torch

from cohortreg.config import TRAINED_ON_LABELS, Training
from cohortreg.errors import InputError
from cohortreg.io.atomic import atomic_file
from cohortreg.io.model import Model, write_model
from cohortreg.networks.batch import Cutter
from cohortreg.networks.catalogue import make_network
from cohortreg.networks.gmm_coregnet import GmmCoRegNet
from cohortreg.networks.training import Feed, Trainer, undertrained
from cohortreg.progress import Progress, silent
from cohortreg.stages.align import choose_device
from cohortreg.stages.examples import Examples
from cohortreg.stages.intensity_prior import read_prior
from cohortreg.stages.plan import REVISIONS, digest
from cohortreg.stages.register import versions


def _feed(method: str, examples: Examples, training: Training, prior: Path, device: str) -> Feed:
    cohort = examples.cohort
    if method in TRAINED_ON_LABELS:
        structures = [label for label in cohort.structures if label != 0 or training.background]
        if len(structures) < 2:
            raise InputError(f"{method} needs two structures or more in view of all the scans")
        cohort = replace(cohort, structures=structures)
    network = make_network(method, cohort, training).to(choose_device(device))
    if isinstance(network, GmmCoRegNet):
        network.start_from(read_prior(prior, cohort.structures))
    cutter = Cutter(cohort, network.patch, network.moments.device)
    return Feed(examples.training, examples.validation, cutter, network)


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
    """A checkpoint of other scans or settings is ignored. Only `gmm-coregnet` reads `prior`."""
    feed = _feed(method, examples, training, prior, device)
    trainer = Trainer(feed)
    key = digest([method, REVISIONS[method], examples.key, examples.training.names, training])
    if checkpoint.exists():
        stored = torch.load(checkpoint, feed.cutter.device, weights_only=True)
        if stored["key"] == key:
            trainer.restore(stored)

    def save() -> None:
        with atomic_file(checkpoint) as partial:
            torch.save(trainer.state() | {"key": key}, partial)

    trainer.run(save, progress)
    provenance = {
        "subjects": {"training": len(examples.training), "validation": len(examples.validation)},
        "sha256": examples.sha256,
        "seconds": round(trainer.seconds, 1),
        "device": str(feed.cutter.device),
        "threads": torch.get_num_threads(),
        "versions": versions(method),
    }
    history = trainer.history
    model = Model(method, feed.network.cohort, training, history, undertrained(history), provenance)
    write_model(output, model, {name: x.cpu().numpy() for name, x in trainer.best.items()})
    checkpoint.unlink(missing_ok=True)
    return model
