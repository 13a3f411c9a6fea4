import re

import numpy as np
import phantoms
import pytest
from phantoms import GEOMETRIES, scan, with_values
from PIL import Image as Picture

import cohortreg
from cohortreg.evaluation.outcome import Outcome
from cohortreg.report.page import render


@pytest.fixture(scope="module")
def stored(register, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "joint" / "a"
    register(scan("T1", phantoms.FLAT), scan("T2", phantoms.FLAT)).save(folder, keep_pictures=True)

    return folder, cohortreg.Registration.load(folder).record


def test_the_worst_come_first_and_text_stays_text(stored):
    folder, record = stored
    page = render(
        [
            Outcome("fine", "joint", "ok", "", record, pictures=folder / "pictures"),
            Outcome("<script>alert(1)</script>", "joint", "failed", "<img src=x> is damaged"),
        ],
        folder.parents[1] / "report.html",
    )
    assert page.index("&lt;script&gt;alert(1)") < page.index(">fine<")
    assert "<script>alert" not in page and "<img src=x>" not in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"#][^"]*)"', page)} == {"data:"}


def test_a_full_page_links_the_remaining_pictures(stored):
    folder, record = stored
    outcome = Outcome("a", "joint", "ok", "", record, pictures=folder / "pictures")
    links = re.findall(
        r'<img [^>]*src="([^"]*)"', render([outcome], folder.parents[1] / "r.html", room=1)
    )
    assert links[0].startswith("data:image/jpeg")
    assert len(links) > 2 and all((folder.parents[1] / link).is_file() for link in links[1:])


@pytest.mark.parametrize("name", GEOMETRIES)
def test_the_patients_right_front_is_at_the_top_left_of_the_axial_plane(register, tmp_path, name):
    reference = scan("T1", GEOMETRIES[name])
    x, y, _ = np.moveaxis(phantoms.voxel_points(reference), -1, 0)
    marked = with_values(
        reference, (np.hypot(x - 25, y - 30) < 10) + 0.01 * reference.get_fdata() / 1000
    )
    register(reference, marked, method="identity").save(tmp_path, keep_pictures=True)
    grey = np.array(Picture.open(tmp_path / "pictures/1-after.jpg"))[..., 2]
    axial = grey[:, : grey.shape[1] // 3]
    row, column = np.median(np.argwhere(axial > 240), axis=0) / axial.shape
    assert row < 0.45 and column < 0.45
