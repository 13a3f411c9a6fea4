"""Time a study against the same registrations run by hand, one after another.

python scripts/workflow_overhead.py SHEET
"""

import sys
import tempfile
from pathlib import Path

from timing import command, seconds

from cohortreg.io.sheet import read_sheet

if __name__ == "__main__":
    sheet = read_sheet(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        by_hand = 0.0
        for subject in sheet.subjects:
            scans = [subject.files[name] for name in sheet.contrasts if name in subject.files]
            by_hand += seconds(command, "register", *scans, "-o", Path(scratch, subject.folder))
        command("init", study := Path(scratch, ".study"), "--sheet", sys.argv[1])
        workflow = seconds(command, "run", study)
    print(f"by hand {by_hand:.1f} s, workflow {workflow:.1f} s, ratio {workflow / by_hand:.2f}")
