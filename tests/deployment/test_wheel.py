"""Installed in a new environment, away from the checkout: from a wheel, then from a git URL."""

import sys

import yaml
from phantoms import COARSE_FLAT, write_cohort


def test_both_installs_work_and_reinstalling_redoes_nothing(checkout, call, summary, tmp_path):
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=checkout)
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, cohortreg = (tmp_path / "venv/bin" / name for name in ("pip", "cohortreg"))
    sheet = write_cohort(tmp_path / "scans", 2, COARSE_FLAT)

    def init_and_run(name, *source, **settings):
        call(cohortreg, "init", name, *source, cwd=tmp_path)
        config = tmp_path / name / "config.yaml"
        config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | settings))
        call(cohortreg, "run", name, cwd=tmp_path)
        return summary(tmp_path / name)

    demo = {"demo": {"subjects": 1, "spacing_mm": 5}, "methods": ["joint"], "threads": 1}
    learned = {"methods": ["gmm-coregnet"], "training": {"epochs": 1, "batch": 8}, "threads": 1}
    call(
        pip, "install", "--no-compile", "-c", checkout / "constraints.txt", *tmp_path.glob("*.whl")
    )
    assert len(init_and_run("learned", "--sheet", sheet, **learned)) == 2
    assert float(init_and_run("demo", "--demo", **demo)[0]["error_mm"]) < 2

    call(pip, "install", "--force-reinstall", "--no-deps", f"git+{checkout.as_uri()}")
    assert "Nothing to be done" in call(cohortreg, "run", "learned", cwd=tmp_path)
    assert len(init_and_run("plain", "--sheet", sheet, threads=1)) == 2
    assert float(init_and_run("second demo", "--demo", **demo)[0]["error_mm"]) < 2
