"""Every case of `input_cases`, through Python, the command and the workflow."""

import csv
import hashlib
import os
import resource
import sys
import time
from html import escape

import nibabel as nib
import numpy as np
import pytest
from input_cases import write_cases
from phantoms import error_mm

import cohortreg
from cohortreg import cli

# They stand in for the names of the first cases in the sheet.
IDS = ["001", "1", "2023_2", "NA", "1e3", "Müller 2", "=1+1", "<b>", "a/b", "$(x)", "{x}"]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Also checks that nothing that used them changed or added an input."""
    folder = tmp_path_factory.mktemp("cases")
    found = write_cases(folder)

    def contents():
        return {f: hashlib.sha256(f.read_bytes()).digest() for f in folder.glob("*/*")}

    before = contents()
    yield found
    assert contents() == before


def check(name, expected, folder, refusal):
    if expected.status == "failed":
        assert expected.says in refusal and "\n" not in refusal, name
        assert not list(folder.glob("*")), name
        return
    assert not refusal, name
    result = cohortreg.Registration.load(folder)
    assert result.status == expected.status, name
    assert expected.says in " ".join([result.reason, *result.record["notes"]]), name
    if expected.status == "ok":
        limit = 0.45 if expected.shows else 0.1
        assert error_mm(result, expected.shows, points=expected.points) < limit, name
        warp = nib.load(folder / "T2_warp.nii.gz")
        assert warp.header["intent_code"] == 1007 and np.isfinite(warp.get_fdata()).all(), name


def test_python(cases, register, tmp_path):
    for name, expected in cases.items():
        marks, refusal = dict(expected.files), ""
        try:
            register(marks.pop("T1"), marks.pop("T2"), tmp_path / name, only_warps=True, **marks)
        except cohortreg.InputError as error:
            refusal = str(error)
        check(name, expected, tmp_path / name, refusal)


def test_the_command(cases, tmp_path, monkeypatch, capsys):
    """In this process, since importing torch for each case would take longer than all else."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for name, expected in cases.items():
        reference, moving, *_ = expected.files.values()
        marks = [f"--{kind}={file}" for kind, file in list(expected.files.items())[2:]]
        line = ["cohortreg", "register", reference, moving, *marks, "-o", tmp_path / name]
        monkeypatch.setattr(sys, "argv", [*map(str, line), "--threads", "1", "--only-warps"])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        said = capsys.readouterr()
        assert (ending.value.code or 0) == (expected.status == "failed"), name
        assert ending.value.code or said.out.startswith(expected.status), name
        check(name, expected, tmp_path / name, said.err.strip() if ending.value.code else "")


def test_the_workflow_on_a_sheet_as_excel_saves_it(cases, command, tmp_path):
    ids = dict(zip(cases, [*IDS, *list(cases)[len(IDS) :]], strict=True))
    columns, first = ["T1", "T2", "labels", "mask"], next(iter(cases.values())).files
    rows = [["Scans of 2024"], [], ["Subject", *columns], [], ["alone", first["T1"]]]
    rows += [[ids[name], *map(case.files.get, columns)] for name, case in cases.items()]
    study = tmp_path / "study"
    with (tmp_path / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert command("init", study, "--sheet", tmp_path / "sheet.csv").returncode == 0
    assert command("run", study, "--", "--set-threads", "register=1").returncode == 1

    with (study / "results/summary.tsv").open(encoding="utf-8") as file:
        summary = {
            row["subject"].removeprefix("'"): row for row in csv.DictReader(file, delimiter="\t")
        }
    assert list(summary) == ["alone", *ids.values()] and summary["alone"]["status"] == "skipped"
    page = (study / "results/report.html").read_text(encoding="utf-8")
    places = {name: page.index(f">{escape(ids[name])}</a>") for name in cases}
    order = [summary[ids[name]]["status"] for name in sorted(places, key=places.get)]
    assert order == sorted(order, key=["failed", "check", "ok"].index)
    for name, expected in cases.items():
        row = summary[ids[name]]
        assert (row["status"] == "failed") == (expected.status == "failed"), name
        folder = study / "results" / (row["folder"] or f"joint/{name}")
        check(name, expected, folder, row["reason"] * (row["status"] == "failed"))


def test_one_thread_uses_one_cpu_and_leaves_no_temporary_file(cases, command, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_THREADS")}
    scans = cases["thick coronal"].files.values()
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = command(
        "register",
        *scans,
        "-o",
        tmp_path,
        "--threads",
        1,
        env=environment | {"TMPDIR": str(scratch)},
    )
    wall, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0 and not list(scratch.iterdir())
    assert sum(after[:2]) - sum(before[:2]) < 1.1 * wall


def test_a_subject_that_runs_out_of_memory_stops_no_other(cases, command, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2)

    header = nib.Nifti1Header()
    header.set_data_shape((640, 640, 640))
    header.set_sform(np.eye(4))
    header["vox_offset"] = 352
    with (tmp_path / "large.nii").open("wb") as file:
        file.write(header.binaryblock)
        file.truncate(352 + 4 * 640**3)
    small = "\t".join(map(str, cases["aligned"].files.values()))
    (tmp_path / "subjects.tsv").write_text(
        f"subject\tT1\tT2\nlarge\tlarge.nii\tlarge.nii\nsmall\t{small}\n"
    )
    (tmp_path / "config.yaml").write_text("sheet: subjects.tsv\nthreads: 1\n")
    assert command("run", tmp_path, preexec_fn=limit_memory).returncode == 1
    large, small = (tmp_path / "results/summary.tsv").read_text().splitlines()[1:]
    assert "failed\tout of memory" in large and "\tok\t" in small
