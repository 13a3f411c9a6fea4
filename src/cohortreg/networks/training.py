"""The training loop of every network. Each step follows from the seed and its number alone."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from cohortreg.config.learning import FEWEST_IN_EPOCH
from cohortreg.errors import InputError
from cohortreg.networks.batch import Batch, Cutter, Example
from cohortreg.networks.network import Learner
from cohortreg.networks.optimisers import make_optimisers, rate_factor
from cohortreg.networks.steps import CapturedStep, Step
from cohortreg.progress import Progress

TURN_STEPS = 5
CHECKPOINT_SECONDS = 5
FEWEST_VALIDATED = 24
# Still improving, if the last third of training brought this share of the last two's gain.
STILL_IMPROVING = 0.1
ORDER, STEP, REFRESH, VALIDATION, DROPOUT = range(5)

History = list[dict[str, float]]
"""For each check: `step`, `training` and `validation` losses, and the latter's terms."""


def undertrained(history: History) -> bool:
    """The first third is left out: its fall would dwarf all that follows."""
    best = np.minimum.accumulate([check["validation"] for check in history])
    since_first, since_second = (best[n * (len(best) - 1) // 3] - best[-1] for n in (1, 2))
    return bool(since_second > STILL_IMPROVING * since_first or best[-1] == best[0])


@dataclass(frozen=True)
class Feed:
    """Batches of a cohort's examples."""

    training: Sequence[Example]
    validation: Sequence[Example]
    cutter: Cutter
    network: Learner

    @property
    def epoch_steps(self) -> int:
        return math.ceil(max(len(self.training), FEWEST_IN_EPOCH) / self.network.settings.batch)

    @property
    def steps(self) -> int:
        return self.network.settings.epochs * self.epoch_steps

    def rng(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.network.settings.seed, purpose, number])

    def for_step(self, step: int) -> Batch:
        settings, (epoch, within) = self.network.settings, divmod(step, self.epoch_steps)
        order = self.rng(ORDER, epoch).permutation(len(self.training))
        chosen = order.take(within * settings.batch + np.arange(settings.batch), mode="wrap")
        examples = [self.training[number] for number in chosen]
        return self.cutter.batch(
            examples, self.rng(STEP, step), settings.mirror, settings.jitter_voxels
        )

    def _one_by_one(
        self, examples: Sequence[Example], fewest: int, purpose: int
    ) -> Iterator[Batch]:
        rng = self.rng(purpose, 0)
        for number in range(math.ceil(fewest / len(examples)) * len(examples)):
            yield self.cutter.batch([examples[number % len(examples)]], rng)

    def for_refresh(self) -> Iterator[Batch]:
        return self._one_by_one(self.training, FEWEST_IN_EPOCH, REFRESH)

    def for_validation(self) -> Iterator[Batch]:
        return self._one_by_one(self.validation, FEWEST_VALIDATED, VALIDATION)


class Trainer:
    """Trains a network, and keeps the weights that did best on the validation subjects."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._network, self._settings = feed, feed.network, feed.network.settings
        self._turns = self._network.turns()
        self._optimisers = [make_optimisers(turn, self._settings) for turn in self._turns]
        self._steps: dict[int, Callable[[Batch], torch.Tensor]] = {}
        self._recent: list[torch.Tensor] = []
        self.step, self.seconds = 0, 0.0
        self.history: History = []
        self.best: dict[str, torch.Tensor] = {}

    def state(self) -> dict[str, Any]:
        """All that is needed to go on as if training had never stopped."""
        return {
            "network": self._network.state_dict(),
            "optimisers": [[o.state_dict() for o in turn] for turn in self._optimisers],
            "progress": (self.step, self.seconds, self.history, self.best, self._recent),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        for optimisers, states in zip(self._optimisers, state["optimisers"], strict=True):
            for optimiser, stored in zip(optimisers, states, strict=True):
                optimiser.load_state_dict(stored)
        self.step, self.seconds, self.history, self.best, self._recent = state["progress"]

    def learn(self) -> None:
        """One step. On a GPU, the host does not wait for it."""
        turn = self.step // TURN_STEPS % len(self._turns)
        rate = self._turns[turn].learning_rate * rate_factor(
            self.step, self._feed.steps, self._settings, self._network.warm_steps
        )
        self._network.train()
        batch, seed = (
            self._feed.for_step(self.step),
            self._feed.rng(DROPOUT, self.step).integers(2**31),
        )
        (torch.cuda if batch.images.is_cuda else torch.default_generator).manual_seed(int(seed))
        if turn not in self._steps:
            step = Step(self._network, turn)
            captured = batch.images.is_cuda and self._settings.capture
            self._steps[turn] = CapturedStep(step, batch) if captured else step
        loss = self._steps[turn](batch)
        for optimiser in self._optimisers[turn]:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        self._recent.append(loss)
        self.step += 1

    def _check(self) -> None:
        losses = [self._network.losses(batch) for batch in self._feed.for_validation()]
        terms = {name: float(torch.stack([x[name] for x in losses]).mean()) for name in losses[0]}
        validation = sum(terms.values())
        training = float(torch.stack(self._recent).mean()) if self._recent else validation
        if not math.isfinite(validation + training):
            raise InputError(f"training diverged by step {self.step}; lower learning_rate")
        if all(validation < check["validation"] for check in self.history):
            self.best = copy.deepcopy(self._network.state_dict())
        self.history.append({"step": self.step, "training": training, "validation": validation})
        self.history[-1] |= terms
        self._recent = []

    def run(self, checkpoint: Callable[[], None], progress: Progress) -> None:
        """The caller's random state is left alone."""
        gpus = [self._feed.cutter.device] * (self._feed.cutter.device.type == "cuda")
        with (
            torch.random.fork_rng(gpus),
            torch.cuda.device(gpus[0] if gpus else -1),
            torch.no_grad(),
        ):
            self._run(checkpoint, progress)

    def _run(self, checkpoint: Callable[[], None], progress: Progress) -> None:
        steps, saved = self._feed.steps, time.monotonic()
        if not self.history:
            self._network.eval()
            self._check()
        while self.step < steps:
            start = time.monotonic()
            self.learn()
            self._network.eval()
            if self.step % (self._settings.refresh_epochs * self._feed.epoch_steps) == 0:
                self._network.refresh(self._feed.for_refresh())
            if (
                self.step % max(steps // self._network.checks, 2 * TURN_STEPS) == 0
                or self.step == steps
            ):
                self._check()
            self.seconds += time.monotonic() - start
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                checkpoint()
                saved = time.monotonic()
            progress("Training", self.step, steps)
