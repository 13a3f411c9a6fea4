import json
import pickle
import shutil
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from phantoms import (
    COARSE,
    COARSE_FLAT,
    FLAT,
    GEOMETRIES,
    error_mm,
    labels,
    moved_by,
    probe_points,
    rigid,
    save,
    scan,
    with_values,
    write_cohort,
)
from scipy.linalg import block_diag

import cohortreg
from cohortreg import InputError
from cohortreg.cohort import contrast_of
from cohortreg.io.model import read_model, read_weights
from cohortreg.io.sheet import Subject
from cohortreg.networks import training
from cohortreg.stages.training_set import training_set

QUICK = {"linear": "none", "threads": 1, "epochs": 1, "batch": 8}
SHOWS = {"T2": moved_by(rigid(shift=(2.5, -2, 0))), "PD": moved_by(rigid(shift=(-2, -2.5, 0)))}


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), 40, COARSE_FLAT, ("T1", "T2", "PD"))


@pytest.fixture(scope="module")
def model(sheet):
    cohortreg.fit(sheet, sheet.parent / "model.npz", **QUICK | {"epochs": 20, "batch": 4})
    return sheet.parent / "model.npz"


@pytest.fixture
def network(register, model):
    return lambda *args, **options: register(
        *args, **{"method": "gmm-coregnet", "model": model, "linear": "none"} | options
    )


def unseen(geometry=FLAT):
    moving = {name: scan(name, geometry, shows, anatomy=99) for name, shows in SHOWS.items()}
    return scan("T1", geometry, anatomy=99), moving


@pytest.mark.parametrize("axes", [[[1, 0], [0, 1]], [[-1, 0], [0, -1]], [[0, 1], [-1, 0]]])
def test_a_model_aligns_unseen_anatomy_however_it_is_stored(network, axes):
    result = network(*unseen((COARSE_FLAT[0], block_diag(3.2 * np.array(axes), 1))))
    assert all(error_mm(result, shows, name) < 1.2 for name, shows in SHOWS.items())  # of 3.2


def test_order_names_and_intensity_scale_change_nothing(network):
    reference, moving = unseen()
    rescaled = with_values(moving["PD"], 0.003 * moving["PD"].get_fdata())
    other = network(reference, {"sub-1_pd": rescaled, "sub-1_T2w": moving["T2"]})
    expected = network(reference, moving).apply_points(probe_points(2), "PD")
    np.testing.assert_allclose(other.apply_points(probe_points(2), "sub-1_pd"), expected, atol=0.01)


def test_the_rigid_stage_comes_first_on_finer_scans_of_another_size(network):
    reference, moving = unseen()
    away = rigid((0, 0, 20), (60, -40, 0))
    moving["T2"] = nib.Nifti1Image(moving["T2"].dataobj, away @ moving["T2"].affine)
    result = network(reference, moving, linear="rigid")
    assert error_mm(result, lambda p: SHOWS["T2"](moved_by(np.linalg.inv(away))(p)), "T2") < 1.3


def test_a_model_describes_itself_and_its_training(model):
    with np.load(model, allow_pickle=False) as archive:
        description = json.loads(archive["description"].item())
    assert (description["format"], description["method"]) == (1, "gmm-coregnet")
    assert description["cohort"]["contrasts"] == ["T1", "T2", "PD"]
    assert description["cohort"]["structures"] == [0, 1, 2, 7]
    assert description["provenance"]["subjects"] == {"training": 35, "validation": 5}
    history = description["history"]
    assert history[-1]["dispersion"] < 0.7 * history[0]["dispersion"]
    assert read_model(model).best_step > 0.5 * history[-1]["step"]
    assert sorted(p.name for p in model.parent.glob("model*")) == ["model.npz", "model_losses.png"]


@pytest.mark.parametrize("method", ["gmm-coregnet", "x-coreg"])
def test_a_stopped_fit_goes_on_to_the_same_weights(method, sheet, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    options = QUICK | {"method": method, "epochs": 2, "refresh_epochs": 1, "patch_voxels": 16}
    whole, seen = cohortreg.fit(sheet, tmp_path / "whole.npz", **options), []

    def stop_once(task, done, total):
        seen.extend([done] * (task == "Training"))
        if task == "Training" and len(seen) == 23:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cohortreg.fit(sheet, tmp_path / "parts.npz", progress=stop_once, **options)
    assert not (tmp_path / "parts.npz").exists()
    parts = cohortreg.fit(sheet, tmp_path / "parts.npz", progress=stop_once, **options)
    assert seen == list(range(1, 33)) and parts.history == whole.history
    np.testing.assert_equal(*(read_weights(tmp_path / f"{n}.npz") for n in ("whole", "parts")))


def test_a_checkpoint_of_other_scans_is_passed_over(sheet, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    own, seen = shutil.copytree(sheet.parent, tmp_path / "cohort") / sheet.name, []

    def stop(task, done, total):
        seen.extend([done] * (task == "Training"))
        if task == "Training" and done == 3:
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            cohortreg.fit(own, tmp_path / "model.npz", progress=stop, **QUICK)
        save(scan("T2", FLAT), own.parent / "s3/T2.nii")
    assert seen == [1, 2, 3, 1, 2, 3]


def test_memory_does_not_grow_with_the_cohort(tmp_path, model):
    peaks = []
    for subjects in (4, 40):
        own = write_cohort(tmp_path / str(subjects), subjects, FLAT)
        tracemalloc.start()
        cohortreg.fit(own, own.parent / "model.npz", patch_voxels=16, **QUICK | {"batch": 64})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Holding the 36 further subjects, even as float16, would take 2.5 MB.
    assert peaks[1] - peaks[0] < 1e6


def test_the_commands_fit_without_labels_and_register_in_3d(command, tmp_path):
    own = write_cohort(tmp_path, 3, COARSE)
    own.write_text("".join(line.rsplit(",", 1)[0] + "\n" for line in own.read_text().splitlines()))
    file, options = tmp_path / "net.npz", ["--epochs", 1, "--set", "learning_rate=1e-4"]
    refused = command("fit", own, "-o", file)
    assert refused.returncode == 1 and refused.stderr.count("has no labels") == 3
    done = command("fit", own, "-o", file, "--method", "voxelmorph", "--threads", 1, *options)
    assert done.returncode == 0, done.stderr
    assert "--overwrite" in command("fit", own, "-o", file, "--method", "voxelmorph").stderr

    shows = moved_by(rigid((5, 0, -4), (4, 3, -5)))
    reference = save(scan("T1", GEOMETRIES["permuted"]), tmp_path / "scan 1.nii.gz")
    moving = save(scan("T2", GEOMETRIES["oblique"], shows), tmp_path / "scan 2.nii.gz")
    options = ["-o", tmp_path / "out", "--method", "voxelmorph", "--model", file, "--threads", 1]
    assert "T2=FILE" in command("register", reference, moving, *options).stderr
    done = command("register", reference, f"T2={moving}", *options)
    assert done.returncode == 0, done.stderr
    result = cohortreg.Registration.load(tmp_path / "out")
    assert error_mm(result, shows) < 1 and result.record["model"]["file"] == str(file)
    assert "VoxelMorph" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_scans_that_do_not_suit_the_model_are_refused_before_they_are_read(network, tmp_path):
    reference, moving = unseen()
    volumes = {name: scan(name, COARSE) for name in moving}
    vast = nib.Nifti1Image(reference.dataobj, np.diag([900.0, 900, 1, 1]))
    for message, arguments, options in [
        ("FLAIR: is not a moving contrast", (reference, {"FLAIR": moving["T2"]}), {}),
        ("0 scans are PD", (reference, {"T2": moving["T2"]}), {}),
        ("2 scans are T2", (reference, moving | {"old_T2": moving["T2"]}), {}),
        ("is a 2D model", (scan("T1", COARSE), volumes), {}),
        ("reference is T1", (save(reference, tmp_path / "T2.nii"), moving), {}),
        ("past the limit", (vast, moving), {}),
        ("is a gmm-coregnet model", (reference, moving), {"method": "x-coreg"}),
        ("needs a model", (reference, moving), {"model": None}),
        ("takes no model", (reference, moving), {"method": "joint"}),
        ("needs its labels", (reference, moving), {"method": "joint-labels", "model": None}),
    ]:
        with pytest.raises(InputError, match=message):
            network(*arguments, progress=lambda *_: pytest.fail("work began"), **options)


def test_a_file_that_is_no_model_is_refused_and_never_run(network, model, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "cut.npz").write_bytes(model.read_bytes()[:50_000])
    (tmp_path / "pickled.npz").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "objects.npz", description=np.array(Trap(), dtype=object))
    np.savez(tmp_path / "newer.npz", description=np.bytes_(b'{"kind": "model", "format": 2}'))
    for name in ("cut", "pickled", "objects", "newer"):
        with pytest.raises(InputError, match="upgrade" if name == "newer" else "damaged"):
            network(*unseen(), model=tmp_path / f"{name}.npz")
    assert not (tmp_path / "ran").exists()


def test_a_sheet_that_cannot_be_learned_from_is_refused(tmp_path):
    own = write_cohort(tmp_path, 3, COARSE_FLAT)
    with pytest.raises(InputError, match="did you mean epochs"):
        cohortreg.fit(own, tmp_path / "model.npz", epoch=3)
    with pytest.raises(InputError, match="is an input"):
        cohortreg.fit(own, own, overwrite=True)
    for name, image in {
        "T1": scan("T1", COARSE),
        "T2": scan("T2", COARSE),
        "labels": labels(COARSE),
    }.items():
        save(image, tmp_path / f"s1/{name}.nii")
    with pytest.raises(InputError, match="is 2D and others are 3D"):
        cohortreg.fit(own, tmp_path / "model.npz")
    assert not list(tmp_path.glob("model*"))


def test_splits_follow_the_sheet_or_else_the_seed_and_not_the_order():
    def chosen(splits, seed=0, order=1):
        subjects = [Subject(str(n), {"T1": "", "T2": ""}, s) for n, s in enumerate(splits)]
        found = training_set(subjects[::order], ["T1", "T2"], ["voxelmorph"], seed)
        return [{s.id for s in part} for part in (found.training, found.validation)]

    assert chosen(["Train", "VAL", "test", ""]) == [{"0", "3"}, {"1"}]
    assert chosen([""] * 24) == chosen([""] * 24, order=-1) != chosen([""] * 24, seed=1)
    for splits, message in ((["a", ""], "its split is 'a'"), (["", "test"], "and to validate on")):
        with pytest.raises(InputError, match=message):
            chosen(splits)


@pytest.mark.parametrize(
    ("name", "contrast"),
    [
        ("t1c", "T1c"),
        ("sub-01_T1w", "T1"),
        ("p7_T1_post", "T1 post"),
        ("study1_T2W", "T2"),
        ("T2star", None),
        ("T2_on_T1", None),
        ("T12", None),
    ],
)
def test_a_scans_name_gives_one_contrast_or_none(name, contrast):
    assert contrast_of(["T1", "T1c", "T1 post", "T2"], name) == contrast
