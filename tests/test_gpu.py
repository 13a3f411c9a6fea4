"""The GPU path. What a CPU can check of it is checked everywhere; the rest needs a GPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from learners import LEARNERS, feed_for
from phantoms import moved_by, probe_points, rigid, scan
from torch.utils._python_dispatch import TorchDispatchMode

from cohortreg.networks.steps import CapturedStep, Step
from cohortreg.networks.training import Trainer
from cohortreg.solvers.fields import Fields

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SHOWS = moved_by(rigid((4, -3, 6), (3, -4, 2)), bend_mm=2)
# A GPU must finish its work before the host can go on past one of these.
WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_linalg_check_errors"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.names.add(name := function.overloadpacket.__name__)
        if name == "index" and any(i is not None and i.dtype == torch.bool for i in arguments[1]):
            self.names.add("nonzero")
        return function(*arguments, **options or {})


@pytest.mark.parametrize("method", LEARNERS)
def test_a_training_step_never_waits_and_its_captured_part_takes_nothing_from_the_host(method):
    feed = feed_for(method, 3, 3)
    trainer = Trainer(feed)
    trainer.learn()
    with Operations() as whole:
        trainer.learn()
    assert not whole.names & WAITS
    batch = feed.for_step(0)
    for turn, _ in enumerate(feed.network.turns()):
        with Operations() as captured:
            Step(feed.network, turn)(batch)
        assert "convolution_backward" in captured.names and "lift_fresh" not in captured.names


def test_a_step_of_joint_never_waits(register, monkeypatch):
    seen, step = Operations(), Fields.step

    def watched(*arguments):
        with seen:
            step(*arguments)

    monkeypatch.setattr(Fields, "step", watched)
    register(scan("T1"), scan("T2", shows=SHOWS))
    assert "bmm" in seen.names and not seen.names & WAITS


def test_the_timing_script_runs(tmp_path):
    script = Path(__file__).parents[1] / "scripts/gpu_speed.py"
    line = [sys.executable, script, tmp_path, "--device", "cpu", "--small"]
    assert "joint, three contrasts" in subprocess.check_output(line, text=True)
    assert "convolution" in (tmp_path / "fast.txt").read_text()


@needs_gpu
@pytest.mark.parametrize("method", ["joint", "mrf"])
def test_a_gpu_registers_as_the_cpu_does(register, method):
    scans = scan("T1"), scan("T2", shows=SHOWS)
    results = (register(*scans, method=method, device=device) for device in ("cpu", "cuda"))
    on_cpu, on_gpu = (result.apply_points(probe_points()) for result in results)
    assert np.abs(on_cpu - on_gpu).mean() < (0.01 if method == "joint" else 0.2)


@needs_gpu
@pytest.mark.parametrize("method", LEARNERS)
def test_a_gpu_finds_the_cpus_losses(method):
    batch, found = feed_for(method, 3, 3).for_step(0), []
    for device in ("cpu", "cuda"):
        moved = type(batch)(*(part.to(device) for part in vars(batch).values()))
        losses = feed_for(method, 3, 3, device).network.eval().losses(moved, 0)
        found.append({name: float(value) for name, value in losses.items()})
    assert found[1] == pytest.approx(found[0], rel=0.05, abs=0.01)


@needs_gpu
@pytest.mark.parametrize("method", LEARNERS[:-1])
def test_a_captured_step_gives_the_gradients_of_a_plain_one_on_a_new_batch(method):
    feed = feed_for(method, 3, 3, "cuda", precision="float32")
    step, found = Step(feed.network.train(), len(feed.network.turns()) - 1), []
    for run in (CapturedStep(step, feed.for_step(0)), step):
        loss = float(run(feed.for_step(1)))
        gradients = [p.grad.flatten() for p in feed.network.parameters() if p.grad is not None]
        found.append((loss, torch.cat(gradients)))
    assert found[0][0] == pytest.approx(found[1][0], rel=1e-3)
    assert (found[0][1] - found[1][1]).norm() < 0.02 * found[1][1].norm()


@needs_gpu
@pytest.mark.parametrize("method", LEARNERS)
def test_training_on_a_gpu_lowers_the_loss(method):
    trainer = Trainer(feed_for(method, 3, 3, "cuda", epochs=4))
    trainer.run(lambda: None, lambda *_: None)
    first, *later = (check["validation"] for check in trainer.history)
    assert min(later) < first
