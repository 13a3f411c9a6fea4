"""The page in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from phantoms import FLAT, scan

import cohortreg
from cohortreg.evaluation.outcome import Outcome
from cohortreg.report.page import render

FINE = [f"s{number}" for number in range(22)]
USE_THE_PAGE = """<script>
addEventListener("load", async () => {
  const subjects = () => [...table.tBodies[0].rows].map((row) => row.cells[0].textContent);
  const seen = { first: subjects() };
  for (const order of ["up", "down"]) {
    headings[0].click();
    seen[order] = subjects();
  }
  document.getElementById("flicker").click();
  const [before, after] = [...document.querySelector(".pair").children];
  seen.flickers = getComputedStyle(after).animationName == "flicker"
    && before.offsetLeft == after.offsetLeft && before.offsetTop == after.offsetTop;
  const pause = () => new Promise((resume) => setTimeout(resume, 20));
  table.querySelector("tbody tr:last-child a").click();
  await pause();
  seen.opened = !!document.querySelector("#result-23[open] img");
  const pictures = [...document.images];
  pictures.forEach((picture) => (picture.loading = "eager"));
  while (!pictures.every((picture) => picture.complete)) await pause();
  seen.broken = pictures.filter((picture) => !picture.naturalWidth).length;
  document.title = JSON.stringify(seen);
});
</script>"""


def test_the_table_sorts_the_pictures_load_and_flicker_overlays_them(register, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser and not os.environ.get("CI"):
        pytest.skip("needs chromium")
    register(scan("T1", FLAT), scan("T2", FLAT)).save(tmp_path / "a b", keep_pictures=True)
    record, pictures = (
        cohortreg.Registration.load(tmp_path / "a b").record,
        tmp_path / "a b/pictures",
    )
    outcomes = [
        Outcome(subject, "joint", status, "", record, pictures=pictures)
        for subject, status in (*((name, "ok") for name in FINE[::-1]), ("z<b>", "check"))
    ]
    page = tmp_path / "report.html"
    page.write_text(render(outcomes, page, room=100_000) + USE_THE_PAGE, encoding="utf-8")
    offline = "quic", "gpu", "sync", "background-networking", "component-update"
    flags = ["--headless", "--no-first-run", *(f"--disable-{feature}" for feature in offline)]
    flags += [
        f"--user-data-dir={tmp_path / 'profile'}",
        "--virtual-time-budget=20000",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    shown = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, check=True, timeout=120
    )
    assert json.loads(
        html.unescape(re.search("<title>(.*?)</title>", shown.stdout.decode())[1])
    ) == {
        "first": ["z<b>", *FINE[::-1]],
        "up": [*FINE, "z<b>"],
        "down": ["z<b>", *FINE[::-1]],
        "opened": True,
        "flickers": True,
        "broken": 0,
    }
