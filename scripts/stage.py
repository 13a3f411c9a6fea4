"""Run one stage of the workflow with the cohortreg that this file came with.

A rule's environment holds only the dependencies. Putting the package's parent on the path would
also expose the host's other packages, so the package alone is loaded, by its location.
"""

import importlib
import importlib.util
import sys
from pathlib import Path


def load_package() -> None:
    bundle = Path(__file__).resolve().parents[1]
    checkout = bundle / "src" / "cohortreg"
    init = (checkout if checkout.is_dir() else bundle.parent) / "__init__.py"
    spec = importlib.util.spec_from_file_location("cohortreg", init)
    assert spec is not None and spec.loader is not None
    sys.modules["cohortreg"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    load_package()
    importlib.import_module("cohortreg.stages.rules").main()
