import re
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortreg import InputError, layout
from cohortreg.io.bids import find_scans
from cohortreg.io.sheet import read_sheet, write_sheet

IDS = ["001", "1", "2023_2", "NA", "1e3", "Müller 2", "=1+1", "<b>", "a/b", "$(x)", "{x}"]
ROWS = [["subject", "T1", "T2"], *([name, "scans/a.nii.gz", "scans/b.nii.gz"] for name in IDS)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "ab":
        (tmp_path / f"scans/{name}.nii.gz").touch()
    return tmp_path


def text(rows, mark=",", end="\n"):
    return "".join(mark.join(row) + end for row in rows)


@pytest.mark.parametrize(
    "saved",
    [
        text(ROWS).encode(),
        text(ROWS, "\t").encode(),
        text(ROWS, ";", "\r\n").encode("utf-8-sig"),
        text(ROWS, ";", "\r\n").encode("cp1252"),
        text(ROWS, "\t", "\r\n").encode("utf-16"),
        text(ROWS, ", ", "\r").encode(),
        text(
            [["Our study, 2024"], [], ["SUBJECT ", "T1", "T2", ""], ["", "", ""], *ROWS[1:], []]
        ).encode(),
        text(
            [[*row, extra] for row, extra in zip(ROWS, ["age", *["54"] * 11], strict=True)]
        ).encode(),
        text(ROWS).replace("scans/", "scans\\").encode(),
        text(ROWS).replace(" ", "\xa0").encode(),
        text([[*ROWS[0], "age"], ["", "", "", "years"], *ROWS[1:]]).encode(),
    ],
)
def test_sheets_as_people_save_them_read_alike(folder, saved):
    (folder / "sheet.csv").write_bytes(saved)
    sheet = read_sheet(folder / "sheet.csv")
    assert sheet.contrasts == ["T1", "T2"]
    assert [subject.id for subject in sheet.subjects] == [row[0] for row in ROWS[1:]]
    assert sheet.subjects[0].files["T2"] == folder / "scans/b.nii.gz"


def test_a_workbook_keeps_ids_as_shown(folder):
    workbook = openpyxl.Workbook()
    for row in (["Cohort"], ROWS[0], [1, *ROWS[1][1:]], [7, ROWS[1][1], "n/a"]):
        workbook.active.append(row)
    workbook.active["A3"].number_format = "000"
    workbook.save(folder / "sheet.xlsx")
    subjects = read_sheet(folder / "sheet.xlsx").subjects
    assert [(s.id, list(s.files)) for s in subjects] == [("001", ["T1", "T2"]), ("7", ["T1"])]


def test_a_written_sheet_holds_no_formula_and_reads_back(folder):
    (folder / "sheet.csv").write_text(text(ROWS), encoding="utf-8")
    sheet = read_sheet(folder / "sheet.csv")
    write_sheet(folder / "copy.tsv", sheet)
    assert "\n'=1+1\t" in (folder / "copy.tsv").read_text(encoding="utf-8")
    assert read_sheet(folder / "copy.tsv") == sheet


def test_every_mistake_is_reported_at_once(folder):
    rows = [*ROWS[:2], ROWS[1], ["", *ROWS[1][1:]], ["x", "scans/a.nii.gz", "gone.nii"]]
    (folder / "sheet.csv").write_text(text(rows))
    with pytest.raises(InputError) as refusal:
        read_sheet(folder / "sheet.csv")
    twice, nameless, missing = str(refusal.value).splitlines()
    assert "line 3: subject 001 is on line 2 too" in twice
    assert "line 4: has no subject id" in nameless
    assert "line 5" in missing and "gone.nii does not exist" in missing


@given(st.lists(st.text(min_size=1), unique=True, max_size=8))
def test_folder_names_are_safe_and_distinct(ids):
    ids = list({*ids, *IDS, "..", "a" * 300})
    names = [layout.safe_name(name) for name in ids]
    assert len(set(names)) == len(ids)
    assert all(re.fullmatch(layout.SAFE_NAME, name) for name in names)


def test_bids_sessions_and_contrasts_are_found(tmp_path):
    for name in (
        "1_ses-a_T2w",
        "1_ses-a_T1w",
        "1_ses-a_ce-gad_T1w",
        "1_ses-b_T1w",
        "1_ses-b_T2w",
        "1_ses-b_defacemask",
    ):
        path = Path(tmp_path, "sub-1", name[2:7], "anat", f"sub-{name}.nii.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.with_name(f"sub-{name}.json").touch()
    sheet = find_scans(tmp_path)
    assert sheet.contrasts == ["T1w", "T2w", "ce-gad_T1w"]
    assert [(s.id, len(s.files)) for s in sheet.subjects] == [
        ("sub-1_ses-a", 3),
        ("sub-1_ses-b", 2),
    ]
