import csv
import json
import resource
import subprocess
import sys

import nibabel as nib
import numpy as np
import phantoms
import pytest
from phantoms import error_mm, moved_by, rigid, save, scan, with_values

import cohortreg

SHOWS = moved_by(rigid((4, -3, 6), (3, -4, 2)), bend_mm=2)


def parcels(points):
    return (points[..., 0] > 5) * 70_000 + (points[..., 1] > -8) * 3 + (points[..., 2] > 2)


@pytest.fixture(scope="module")
def subject(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("subject")
    scans = {
        "T1": scan("T1"),
        "T2": scan("T2", phantoms.GEOMETRIES["oblique"], SHOWS),
        "PD": scan("PD"),
    }
    files = [save(image, folder / f"{name}.nii.gz") for name, image in scans.items()]
    done = command("register", *files, "-o", folder / "out", "--threads", 1)
    assert done.returncode == 0, done.stderr
    return folder


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def refusal(done):
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def test_register_writes_the_public_names_and_its_provenance(subject):
    kinds = "aligned", "inverse_warp", "warp"
    images = [f"{name}_{kind}.nii.gz" for name in ("PD", "T2") for kind in kinds]
    assert listing(subject / "out") == [*images, "registration.json", "report.html"]
    record = json.loads((subject / "out/registration.json").read_text())
    expected = subprocess.run(["sha256sum", subject / "T2.nii.gz"], capture_output=True, check=True)
    assert record["moving"]["T2"]["sha256"] == expected.stdout.split()[0].decode()
    assert (record["format"], record["status"], record["settings"]["threads"]) == (1, "ok", 1)
    assert error_mm(cohortreg.Registration.load(subject / "out"), SHOWS, "T2") < 0.25


def test_a_second_run_gives_the_same_bytes_and_overwrites_only_when_told(
    subject, command, tmp_path
):
    arguments = "register", *(subject / f"{n}.nii.gz" for n in ("T1", "T2", "PD")), "-o", tmp_path
    assert command(*arguments, "--only-warps", "--threads", 1).returncode == 0
    assert listing(tmp_path) == ["PD_warp.nii.gz", "T2_warp.nii.gz", "registration.json"]
    assert (tmp_path / "T2_warp.nii.gz").read_bytes() == (
        subject / "out/T2_warp.nii.gz"
    ).read_bytes()
    assert "--overwrite" in refusal(command(*arguments))

    (tmp_path / "notes.txt").touch()
    again = command(
        *arguments[:3], "-o", tmp_path, "--only-warps", "--overwrite", "--method", "identity"
    )
    assert again.returncode == 0
    assert listing(tmp_path) == ["T2_warp.nii.gz", "notes.txt", "registration.json"]


def test_inputs_are_never_overwritten(subject, command):
    arguments = subject / "out/PD_aligned.nii.gz", subject / "T2.nii.gz", "-o", subject / "out"
    assert "is an input" in refusal(command("register", *arguments, "--overwrite"))


def test_a_full_disk_leaves_nothing_half_written(subject, command, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    files = subject / "T1.nii.gz", subject / "T2.nii.gz"
    done = command("register", *files, "-o", tmp_path, "--threads", 1, preexec_fn=limit_file_size)
    assert "free space" in refusal(done)
    assert listing(tmp_path) == []


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["gone.nii.gz"], "gone.nii.gz: no such file"),
        (["elsewhere/T2.nii"], "would both be written as T2_warp.nii.gz"),
        (["slice.nii"], "slice.nii: is one slice"),
        (["--method", "jiont"], "should be 'joint'"),
        (["--device", "cuda:99"], "no such GPU"),
        (["--mask", "empty.nii"], "empty.nii: the mask is empty"),
        (["--labels", "far.nii"], "far.nii: marks nothing inside"),
    ],
)
def test_mistakes_get_one_line(subject, command, tmp_path, extra, cause):
    save(scan("PD", phantoms.FLAT), tmp_path / "slice.nii")
    save(nib.Nifti1Image(np.zeros((9, 9, 9)), np.eye(4)), tmp_path / "empty.nii")
    save(nib.Nifti1Image(np.ones((9, 9, 9)), rigid(shift=(900, 0, 0))), tmp_path / "far.nii")
    files = subject / "T1.nii.gz", subject / "T2.nii.gz"
    assert cause in refusal(command("register", *files, *extra, "-o", "out", cwd=tmp_path))
    assert not (tmp_path / "out").exists()


def test_apply_carries_labels_and_images_and_tells_them_apart(subject, command, tmp_path):
    t1, t2 = (nib.load(subject / f"{name}.nii.gz") for name in ("T1", "T2"))
    drawn = with_values(t2, 1 + parcels(SHOWS(phantoms.voxel_points(t2))))
    files = save(drawn, tmp_path / "drawn.nii"), subject / "T2.nii.gz"
    assert "--moving" in refusal(command("apply", subject / "out", *files, "-o", tmp_path))
    assert (
        command("apply", subject / "out", *files, "--moving", "T2", "-o", tmp_path).returncode == 0
    )

    labels = np.asarray(nib.load(tmp_path / "drawn_aligned.nii.gz").dataobj)
    assert labels.dtype.kind == "i"
    assert set(np.unique(labels)) <= {0, *np.unique(drawn.dataobj)}
    head = t1.get_fdata() > 100
    assert np.mean(labels[head] == 1 + parcels(phantoms.voxel_points(t1))[head]) > 0.95
    ours, registered = (
        nib.load(f / "T2_aligned.nii.gz").get_fdata() for f in (tmp_path, subject / "out")
    )
    assert np.percentile(np.abs(ours - registered), 99.9) < 1


@pytest.mark.parametrize("lps", [False, True])
def test_apply_carries_points_there_and_back(subject, command, tmp_path, lps):
    sign, flags = ([-1, -1, 1], ["--lps"]) if lps else (1, [])
    (tmp_path / "p.csv").write_text("name;X;Y;Z;t\n=a;10,5;-12;3;-1\nb;-20;8;0;007\n")

    def carry(source, target, *more):
        arguments = subject / "out", tmp_path / source, "--moving", "T2", "-o", tmp_path / target
        assert command("apply", *arguments, *flags, *more).returncode == 0
        rows = list(csv.DictReader((tmp_path / target).read_text().splitlines()))
        assert [(row["name"], row["t"]) for row in rows] == [("'=a", "-1"), ("b", "007")]
        return np.array([[float(row[axis]) for axis in "XYZ"] for row in rows])

    start = np.array([[10.5, -12, 3], [-20, 8, 0]])
    np.testing.assert_allclose(carry("p.csv", "q.csv") * sign, SHOWS(start * sign), atol=0.4)
    np.testing.assert_allclose(carry("q.csv", "r.csv", "--inverse"), start, atol=0.01)


def test_the_inverse_is_computed_if_only_warps_were_written(subject, register, tmp_path):
    fresh = register(subject / "T1.nii.gz", subject / "T2.nii.gz", tmp_path, only_warps=True)
    stored = cohortreg.Registration.load(tmp_path)
    head = nib.load(subject / "T2.nii.gz").get_fdata() > 100
    gap = stored.warp(inverse=True).get_fdata() - fresh.warp(inverse=True).get_fdata()
    assert np.abs(gap[head]).max() < 0.1


def test_a_result_from_a_later_format_is_refused(tmp_path):
    (tmp_path / "registration.json").write_text('{"format": 2}')
    with pytest.raises(cohortreg.InputError, match="upgrade cohortreg"):
        cohortreg.Registration.load(tmp_path)


@pytest.mark.parametrize("module", ["cohortreg.cli", "cohortreg.stages.plan"])
def test_help_and_the_snakefile_import_nothing_slow(module):
    code = (
        f"import sys, {module}; print(*{{'torch', 'numpy', 'ants', 'pandas'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_result_that_arrives_during_writing_is_not_overwritten(subject, register, tmp_path):
    first, second = (
        register(subject / "T1.nii.gz", subject / f"{name}.nii.gz", method="identity")
        for name in ("T2", "PD")
    )

    def intrude(task, done, total):
        if done == 0:
            second.save(tmp_path, only_warps=True)

    with pytest.raises(cohortreg.InputError, match="exists"):
        first.save(tmp_path, only_warps=True, progress=intrude)
    assert listing(tmp_path) == ["PD_warp.nii.gz", "registration.json"]


def test_a_2d_file_is_taken_among_volumes_of_one_slice(register):
    shows = moved_by(rigid(shift=(3, -2, 0)))
    reference = scan("T1", ((*phantoms.FLAT[0], 1), phantoms.FLAT[1]))
    flat = scan("T2", phantoms.FLAT, shows)
    result = register(reference, flat)
    np.testing.assert_allclose(result.apply_points([0, 0, 0.1]), [3, -2, 0.1], atol=0.2)
    np.testing.assert_array_equal(result.apply(flat).get_fdata(), result.aligned().get_fdata())
