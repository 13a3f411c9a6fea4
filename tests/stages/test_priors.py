"""Deformation priors, from a sheet to a registration."""

import json

import ants
import nibabel as nib
import numpy as np
import pytest
from phantoms import (
    FLAT,
    FLAT_GEOMETRIES,
    error_mm,
    labels,
    moved_by,
    rigid,
    save,
    scan,
    voxel_points,
    with_values,
)

import cohortreg
from cohortreg import InputError
from cohortreg.methods.prior_mean import load_priors

SMALL = (50, 58), np.diag([2.0, 2.0, 1.0])
PRIORS = ["prior-mean", "mrf-prior", "joint-prior"]


def bend(size, flat=True):
    """The cohort's one way to deform: from reference points to moving points."""
    return moved_by(rigid(shift=(size / 2, 0, 0)), bend_mm=size, flat=flat)


def write_warps(folder, geometry, sizes, linear=None):
    """As ITK stores them, made without our writer."""
    grid, lines, flat = scan("T1", geometry), ["subject,warp"], len(geometry[0]) == 2
    points = voxel_points(grid)
    for number, size in enumerate(sizes):
        ends = moved_by(linear)(bend(size, flat or 1 in geometry[0])(points))
        warp = with_values(grid, ((ends - points) * [-1, -1, 1])[..., None, : 3 - flat])
        warp.header.set_intent(1007)
        save(warp, folder / f"{number}.nii.gz")
        lines.append(f"{number},{number}.nii.gz")
    (folder / "warps.csv").write_text("\n".join(lines))
    return folder / "warps.csv"


def miss_mm(result, size, flat=True, name=None):
    points = np.random.default_rng(0).uniform(-22, 22, (200, 3)) * [1, 1, not flat]
    dim = result.grid.dim
    found = result.apply_points(points[:, :dim], name, inverse=True)
    return np.linalg.norm(found - bend(size, flat)(points)[:, :dim], axis=1).mean()


@pytest.fixture(scope="module")
def prior(tmp_path_factory):
    sheet = write_warps(tmp_path_factory.mktemp("warps"), FLAT, np.linspace(1, 4, 12))
    cohortreg.fit(sheet, sheet.parent / "prior.npz", method="mrf-prior", threads=1, spacing_mm=12)
    return sheet.parent / "prior.npz"


@pytest.mark.parametrize("name", ["RA", "LP", "swapped"])
def test_the_mean_is_that_of_the_warps_however_the_reference_is_stored(register, prior, name):
    scans = scan("T1", FLAT_GEOMETRIES[name]), scan("T2", FLAT, anatomy=5)
    assert miss_mm(register(*scans, method="prior-mean", model=prior, linear="none"), 2.5) < 0.02


def test_the_linear_stage_and_the_mean_do_not_both_move_the_scan(register, prior):
    scans = scan("T1", FLAT, bend(2.5)), scan("T2", FLAT)
    assert miss_mm(register(*scans, method="prior-mean", model=prior), 2.5) < 0.15


@pytest.mark.parametrize("cost", ["mi", "ncc", "ssd"])
def test_mrf_aligns_with_each_cost(register, cost):
    scans = scan("T1", FLAT, bend(3)), scan("T2" if cost == "mi" else "T1", FLAT)
    assert miss_mm(register(*scans, method="mrf", mrf={"cost": cost}, linear="none"), 3) < 0.7


def test_mrf_aligns_an_oblique_volume(register):
    oblique = (40, 44, 24), rigid((20, -8, 12))[:3, :3] * [2.4, 2.4, 3.6]
    result = register(scan("T1", oblique, bend(3, False)), scan("T2"), method="mrf")
    assert miss_mm(result, 3, flat=False) < 1


@pytest.mark.parametrize(
    ("method", "own", "twin"),
    [
        ("mrf-prior", {"mrf_prior": {"form": "vector"}}, "mrf"),
        ("joint-prior", {}, "joint"),
        ("joint-prior", {"joint_prior": {"cost": "ssd"}}, "joint"),
    ],
)
def test_a_prior_helps_on_a_scan_that_is_noisy_and_half_lost(register, prior, method, own, twin):
    reference = scan("T1", FLAT, bend(3.5), noise=0.1)
    spoiled = reference.get_fdata()
    spoiled[:48] = np.random.default_rng(0).uniform(0, 600, spoiled[:48].shape)
    scans = with_values(reference, spoiled), scan("T1", FLAT)
    guided = miss_mm(register(*scans, method=method, model=prior, linear="none", **own), 3.5)
    plain = miss_mm(register(*scans, method=twin, linear="none"), 3.5)
    mean = miss_mm(register(*scans, method="prior-mean", model=prior, linear="none"), 3.5)
    assert guided < 0.8 * min(plain, mean)


@pytest.mark.parametrize("shape", [(19, 23, 9), (32, 32, 5), (32, 32, 1)])
def test_awkward_shapes_learn_and_register(register, tmp_path, shape):
    geometry, flat = (shape, np.diag([3.2, 3.2, 4.0])), 1 in shape
    sheet = write_warps(tmp_path, geometry, [1, 1.5, 2.5, 3])
    cohortreg.fit(sheet, tmp_path / "prior.npz", method="joint-prior", threads=1)
    scans = scan("T1", geometry, bend(2, flat)), scan("T2", geometry)
    for method in PRIORS:
        result = register(*scans, method=method, model=tmp_path / "prior.npz", linear="none")
        points = voxel_points(scans[0])[8:-8, 8:-8, shape[2] // 2].reshape(-1, 3)
        misses = result.apply_points(points, inverse=True) - bend(2, flat)(points)
        assert np.linalg.norm(misses, axis=1).mean() < 1.3, method


def test_a_large_linear_part_of_the_warps_is_left_to_the_linear_stage(tmp_path):
    sheet = write_warps(tmp_path, SMALL, [0, 0, 0], rigid((0, 0, 25), (90, 0, 0)))
    described = cohortreg.fit(sheet, tmp_path / "prior.npz", method="mrf-prior", threads=1)
    assert not described.holds_linear
    assert load_priors(tmp_path / "prior.npz")[1][0].mean.abs().max() < 0.1


def test_it_learns_from_the_warps_that_ants_writes(register, tmp_path):
    scans = scan("T1", FLAT, bend(2)), scan("T1", FLAT)
    images = [ants.image_read(str(save(x, tmp_path / f"{n}.nii"))) for n, x in enumerate(scans)]
    found = ants.registration(*images, "SyNOnly", "identity", outprefix=f"{tmp_path}/a")
    rows = "".join(f"{n},{found['fwdtransforms'][0]}\n" for n in range(3))
    (tmp_path / "sheet.csv").write_text("subject,warp\n" + rows)
    cohortreg.fit(tmp_path / "sheet.csv", tmp_path / "prior.npz", method="prior-mean", threads=1)
    result = register(*scans, method="prior-mean", model=tmp_path / "prior.npz", linear="none")
    assert miss_mm(result, 2) < 0.6


def test_the_commands_learn_each_contrast_from_its_own_registrations(command, register, tmp_path):
    lines, sizes = ["subject,T1,T2,PD,labels"], {"T2": 2, "PD": -2}

    def subject(number):
        header = rigid(shift=(30 * number, 0, 0))
        images = {"T1": scan("T1", SMALL, anatomy=number), "labels": labels(SMALL, number)}
        images |= {
            c: scan(c, SMALL, moved_by(bend_mm=s, flat=True), number) for c, s in sizes.items()
        }
        for name, image in images.items():
            save(
                nib.Nifti1Image(image.dataobj, header @ image.affine),
                tmp_path / f"{number}/{name}.nii",
            )
        return [f"{number}/{name}.nii" for name in ("T1", "T2", "PD", "labels")]

    lines += [",".join([str(number), *subject(number)]) for number in range(1, 5)]
    (tmp_path / "sheet.csv").write_text("\n".join(lines))
    shared = "--method", "joint-prior", "--linear", "none", "--threads", 1
    done = command(
        "fit", "sheet.csv", "-o", "prior.npz", *shared, "--set", "levels=2", cwd=tmp_path
    )
    assert "PD: 4 fields" in done.stdout, done.stderr
    assert (tmp_path / "prior_clusters.png").stat().st_size > 5000
    with np.load(tmp_path / "prior.npz", allow_pickle=False) as archive:
        assert json.loads(archive["description"].item())["format"] == 1
        assert archive["intensity/means"].shape == (4, 3)

    reference, *moving = subject(0)[:3]
    options = "-o", "out", "--model", "prior.npz", "--set", "weight=2"
    done = command("register", reference, *moving[::-1], *shared, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result, files = cohortreg.Registration.load(tmp_path / "out"), [tmp_path / x for x in moving]
    assert result.record["settings"]["joint_prior"]["weight"] == 2
    own = {"method": "prior-mean", "model": tmp_path / "prior.npz", "linear": "none"}
    mean = register(tmp_path / reference, files, **own)
    for name, size in sizes.items():
        shows = moved_by(bend_mm=size, flat=True)
        assert error_mm(result, shows, name) < 0.35 and error_mm(mean, shows, name) < 0.35
    with pytest.raises(InputError, match="FLAIR: is not a contrast of the prior"):
        register(tmp_path / reference, {"FLAIR": files[0]}, **own)


def test_a_reference_in_another_frame_is_refused_before_it_is_read(register, prior):
    flat = scan("T1", FLAT)
    for reference, message in [
        (scan("T1", ((60, 116), FLAT[1])), "covers 60×116 mm"),
        (nib.Nifti1Image(flat.dataobj, rigid(shift=(9, 0, 0)) @ flat.affine), "does not lie where"),
        (scan("T1"), "is a 2D model"),
    ]:
        with pytest.raises(InputError, match=message):
            options = {"method": "mrf-prior", "model": prior}
            register(reference, reference, progress=lambda *_: pytest.fail("work began"), **options)
    with pytest.raises(InputError, match="not 'model'"):
        register(flat, flat, method="voxelmorph", model=prior)


def test_fields_that_cannot_be_learned_from_are_refused_by_name(tmp_path):
    def refused(message, **options):
        with pytest.raises(InputError, match=message):
            cohortreg.fit(tmp_path / "warps.csv", tmp_path / "p.npz", method="mrf-prior", **options)

    write_warps(tmp_path, SMALL, [1, 2])
    refused("needs 3 warps")
    write_warps(tmp_path, SMALL, [1, 2, np.nan])
    refused(r"2\.nii\.gz: holds NaN")
    refused("did you mean levels", level=2)
    write_warps(tmp_path, ((200, 200), FLAT[1]), [1])
    write_warps(tmp_path / "other", SMALL, [1, 2, 3]).replace(tmp_path / "warps.csv")
    refused("needs one field of view")
    write_warps(tmp_path, ((200, 200), FLAT[1]), [1, 2, 3])
    refused("past the limit", spacing_mm=1)
    (tmp_path / "1.nii.gz").unlink()
    refused("subject 1: warp .* does not exist")
    assert not list(tmp_path.glob("p*"))
