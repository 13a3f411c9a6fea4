"""What files are called, and where they go."""

import hashlib
import re
import unicodedata
from pathlib import Path

CONFIG = "config.yaml"
RECORD = "registration.json"
REPORT = "report.html"
PICTURES = "pictures"
EXAMPLES = "examples.json"
INTENSITY_PRIOR = "intensity_prior.npz"
DEFORMATION_PRIOR = "deformation_prior.npz"
NIBABEL_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".img", ".img.gz", ".mgz", ".mgh", ".mnc")
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd", ".dcm", ".png", ".tif", ".tiff")
IMAGE_SUFFIXES = NIBABEL_SUFFIXES + ITK_SUFFIXES
SAFE_NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?"


def image_name(path: Path) -> str:
    """`T2` for `scans/T2.nii.gz`."""
    suffix = next((s for s in IMAGE_SUFFIXES if path.name.lower().endswith(s)), "")
    return path.name[: len(path.name) - len(suffix)]


def warp_file(name: str) -> str:
    return f"{name}_warp.nii.gz"


def inverse_warp_file(name: str) -> str:
    return f"{name}_inverse_warp.nii.gz"


def aligned_file(name: str) -> str:
    return f"{name}_aligned.nii.gz"


def image_files(name: str) -> list[str]:
    return [warp_file(name), inverse_warp_file(name), aligned_file(name)]


def losses_file(model: Path) -> Path:
    return model.with_name(f"{model.stem}_losses.png")


def clusters_file(prior: Path) -> Path:
    return prior.with_name(f"{prior.stem}_clusters.png")


def safe_name(text: str) -> str:
    """The text itself if any file system and shell takes it; else its letters and a checksum."""
    if re.fullmatch(SAFE_NAME, text):
        return text
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall("[A-Za-z0-9]+", unaccented[:60])
    return "-".join([*words, hashlib.sha256(text.encode()).hexdigest()[:8]])


def bundle() -> Path:
    """The folder with `workflow/` and `config/`: inside an installed wheel, or the checkout."""
    package = Path(__file__).resolve().parent
    return package / "bundle" if (package / "bundle").is_dir() else package.parents[1]
