import csv
import subprocess
from pathlib import Path

import pytest
import yaml
from phantoms import COARSE_FLAT, write_cohort


@pytest.fixture(scope="session")
def checkout(tmp_path_factory, call):
    """A fresh clone of the working tree, whether or not that is committed."""
    folder = tmp_path_factory.mktemp("repository")
    call("git", "init", "--bare", folder / "bare")
    git = ["git", "--git-dir", folder / "bare", "--work-tree", Path(__file__).parents[2]]
    call(*git, "add", "--all")
    call(*git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Test")
    call("git", "clone", folder / "bare", folder / "clone")
    return folder / "clone"


@pytest.fixture(scope="session")
def call():
    """Run a program that must succeed, and return all that it printed."""

    def run(*line, **options):
        done = subprocess.run(
            [*map(str, line)], capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
        return done.stdout + done.stderr

    return run


@pytest.fixture
def make_study(tmp_path):
    """A study of three small subjects whose scans lie outside its folder, with these settings."""

    def make(**settings):
        sheet = write_cohort(tmp_path / "scans elsewhere", 3, COARSE_FLAT)
        (study := tmp_path / "study").mkdir()
        config = {"sheet": str(sheet), "threads": 1, "linear": "none", **settings}
        (study / "config.yaml").write_text(yaml.safe_dump(config))
        return study

    return make


@pytest.fixture(scope="session")
def summary():
    def read(study):
        with (study / "results/summary.tsv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        assert rows and all(row["status"] in ("ok", "check") for row in rows), rows
        return rows

    return read
