"""Time a study against the same registrations run by hand, one after another.

python scripts/workflow_overhead.py SHEET
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cohortreg.io.sheet import read_sheet


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    line = [sys.executable, "-m", "cohortreg", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    sheet = read_sheet(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        by_hand = 0.0
        for subject in sheet.subjects:
            scans = [subject.files[name] for name in sheet.contrasts if name in subject.files]
            by_hand += seconds("register", *scans, "-o", Path(scratch, subject.folder))
        seconds("init", study := Path(scratch, ".study"), "--sheet", sys.argv[1])
        workflow = seconds("run", study)
    print(f"by hand {by_hand:.1f} s, workflow {workflow:.1f} s, ratio {workflow / by_hand:.2f}")
