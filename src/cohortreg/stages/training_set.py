"""Which subjects a network learns from. The Snakefile checks this too, so it stays light."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cohortreg.config.methods import NEED_EVERY_CONTRAST, TRAINED_ON_LABELS, only_taught
from cohortreg.errors import InputError, raise_together
from cohortreg.io.sheet import Subject

SPLITS = {
    "train": ("", "train", "training"),
    "validation": ("validation", "val", "valid", "validate", "dev"),
    "test": ("test", "testing"),
}
VALIDATION_SHARE = 1 / 8


def split_of(subject: Subject) -> str | None:
    return next((split for split, words in SPLITS.items() if subject.split.lower() in words), None)


def shuffled(subjects: Iterable[Subject], seed: int) -> list[Subject]:
    """An order that follows from the seed and the ids, whatever the order of the rows."""
    return sorted(subjects, key=lambda s: hashlib.sha256(f"{seed} {s.id}".encode()).digest())


def check_complete(subjects: Iterable[Subject], columns: Sequence[str], fix: str) -> None:
    problems = []
    for subject in subjects:
        if split_of(subject) is None:
            problems.append(
                f"subject {subject.id}: its split is {subject.split!r}; "
                "use train, validation or test"
            )
        elif missing := [column for column in columns if column not in subject.files]:
            problems.append(f"subject {subject.id}: has no {', '.join(missing)} to train on; {fix}")
    raise_together(problems)


def taught_counts(taught_subjects: int) -> tuple[int, int]:
    """The most training and validation subjects that `pyramid-net` takes."""
    return taught_subjects, max(1, round(VALIDATION_SHARE * taught_subjects))


@dataclass(frozen=True)
class TrainingSet:
    """Subjects that have every contrast. The reference is the first contrast."""

    contrasts: list[str]
    training: list[Subject]
    validation: list[Subject]

    @property
    def subjects(self) -> list[Subject]:
        return [*self.training, *self.validation]

    def needed_by(self, methods: Sequence[str], taught_subjects: int) -> "TrainingSet":
        """Only those that `joint` is to align, if `pyramid-net` is the only network."""
        if not only_taught(methods):
            return self
        training, validation = taught_counts(taught_subjects)
        return TrainingSet(self.contrasts, self.training[:training], self.validation[:validation])


def training_set(
    subjects: Sequence[Subject], contrasts: list[str], methods: Sequence[str], seed: int
) -> TrainingSet:
    """All but the test subjects. If none is marked for validation, the seed picks some.

    A subject that lacks a contrast is left out, unless a method needs it to have them all.
    """
    used = [subject for subject in subjects if split_of(subject) != "test"]
    needed = contrasts * any(method in NEED_EVERY_CONTRAST for method in methods)
    needed += ["labels"] * any(method in TRAINED_ON_LABELS for method in methods)
    check_complete(used, needed, "fill in the sheet, or put test in its split column")
    subjects = [subject for subject in used if set(contrasts) <= set(subject.files)]
    training, validation = (
        shuffled((s for s in subjects if split_of(s) == split), seed)
        for split in ("train", "validation")
    )
    if not validation:
        held_out = max(1, round(VALIDATION_SHARE * len(training)))
        training, validation = training[held_out:], training[:held_out]
    if not training:
        raise InputError(
            "a network needs two subjects with every contrast: to train on, and to validate on"
        )
    return TrainingSet(contrasts, training, validation)
