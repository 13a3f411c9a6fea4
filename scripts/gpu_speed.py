"""Time and profile the GPU path on simulated scans, beside plain eager float32 in the same run."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from cohortreg.case import Case
from cohortreg.cohort import Cohort
from cohortreg.config.learning import Training
from cohortreg.config.runs import Settings
from cohortreg.data import carotid, icbm
from cohortreg.methods import get_method
from cohortreg.networks.batch import Cutter, Example
from cohortreg.networks.catalogue import make_network
from cohortreg.networks.training import Feed, Trainer
from cohortreg.progress import silent
from cohortreg.similarity.mixture import pooled
from cohortreg.solvers.group import Group
from cohortreg.stages.align import choose_device


def seconds(work: Callable[[], object], repeats: int, device: torch.device, profile: Path) -> float:
    """The median of three runs, after one that warms up. A further call is profiled."""
    found = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        getattr(torch, device.type).synchronize(device)
        found.append((time.perf_counter() - start) / repeats)
    with torch.profiler.profile() as profiler:
        work()
    key = "self_cpu_time_total" if device.type == "cpu" else "self_device_time_total"
    profile.write_text(profiler.key_averages().table(sort_by=key, row_limit=30))
    return statistics.median(found[1:])


def trainer(shape: tuple[int, ...], device: torch.device, plain: bool) -> Trainer:
    """The paper's 3D network and optimiser, on one simulated neck."""
    neck = carotid.simulate_subject(shape, np.random.default_rng(0))
    images = np.stack([scan.canonical().values for scan in neck.scans.values()]).astype("f2")
    classes, ones = neck.truth.labels.canonical().values.astype("i2"), [1.0] * len(images)
    counts = np.bincount(classes.ravel(), minlength=6).tolist()
    example = Example(images, classes, [*range(6)], counts, np.argwhere(classes))
    cohort = Cohort([*neck.scans], [1.0] * 3, [*classes.shape], ones, ones, ones, [*range(6)])
    precision = "float32" if plain else "auto"
    settings = Training(
        batch=1, optimiser="adam", patch_voxels=128, precision=precision, capture=not plain
    )
    network = make_network("gmm-coregnet", cohort, settings).to(device)
    examples, cutter = (
        [example if plain else example.on(device)],
        Cutter(cohort, network.patch, device),
    )
    feed = Feed(examples, examples, cutter, network)
    first = feed.for_step(0)
    network.start_from(pooled([(first.images, first.membership)]))
    return Trainer(feed)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the profiles")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="tiny scans, to try the script")
    options = parser.parse_args()
    device, folder = choose_device(options.device), options.folder
    folder.mkdir(parents=True, exist_ok=True)
    shape, spacing, repeats = ((16,) * 3, 6, 1) if options.small else ((128, 128, 32), 1, 30)
    plain, fast = (
        seconds(
            trainer(shape, device, name == "plain").learn, repeats, device, folder / f"{name}.txt"
        )
        for name in ("plain", "fast")
    )
    print(f"training step: {fast:.4f} s, plain {plain:.4f} s, {plain / fast:.2f}× (target 2×)")

    reference, *moving = icbm.simulate_subject(spacing, np.random.default_rng(0)).scans.values()
    case = Case(reference, {str(number): scan for number, scan in enumerate(moving)})
    joint = partial(get_method("joint"), settings=Settings(), progress=silent)
    took = seconds(lambda: joint(Group(case, device)), 1, device, folder / "joint.txt")
    print(f"joint, three contrasts at {spacing} mm: {took:.2f} s (target 1 s)")


if __name__ == "__main__":
    main()
