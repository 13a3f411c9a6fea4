import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import numpy as np
import pytest
import torch
from scipy.io import netcdf_file
from scipy.ndimage import label as components

from cohortreg import InputError
from cohortreg.case import Case
from cohortreg.config.runs import Settings
from cohortreg.data import brainweb, carotid
from cohortreg.data.simulated import subject_rng
from cohortreg.evaluation.truth import score
from cohortreg.geometry.inverse import invert
from cohortreg.methods import get_method
from cohortreg.progress import silent
from cohortreg.report.published import PUBLISHED
from cohortreg.solvers.group import Group

CROP = 32, 32, 16


def mean_scores(subjects, register):
    """By structure and metric. `register` gives a subject's transforms."""
    found = {}
    for subject in subjects:
        transforms = dict(zip(subject.truth.misalignments, register(subject), strict=True))
        for structure, metric, value in score(transforms, subject.truth):
            found.setdefault((structure, metric), []).append(value)
    return {key: np.mean(values) for key, values in found.items()}


def by(method):
    @torch.no_grad()
    def register(subject):
        (_, reference), *moving = subject.scans.items()
        group = Group(Case(reference, dict(moving), subject.truth.labels), torch.device("cpu"))
        return get_method(method)(group, Settings(method=method, linear="none"), silent)

    return register


@pytest.fixture(scope="module")
def necks():
    return [carotid.simulate_subject(CROP, subject_rng(7, str(n))) for n in range(80)]


def test_unregistered_carotids_overlap_as_the_papers_do(necks):
    found = mean_scores(necks, by("identity"))
    _, *published = PUBLISHED["carotid"]["dice"]["identity"].values()
    assert [found[str(label), "dice"] for label in range(1, 6)] == pytest.approx(published, abs=5)


def test_plaques_differ_and_only_tof_tells_calcification_from_lumen(necks):
    for label in carotid.COMPONENTS:
        assert 0.3 < np.mean([(neck.truth.labels.values == label).any() for neck in necks]) < 0.85
    for contrast in carotid.SIGNALS:
        values = np.array([neck.scans[contrast].values for neck in necks])
        labels = np.array([n.truth.drawn.get(contrast, n.truth.labels).values for n in necks])
        lumen, calcium = (
            np.percentile(values[labels == k], 10 + 40 * (contrast == "TOF")) for k in (1, 3)
        )
        assert (lumen - calcium > 0.5) if contrast == "TOF" else abs(lumen - calcium) < 0.08


def test_a_whole_neck_has_two_arteries_that_fork():
    lumen = carotid.simulate_subject((128, 128, 32), subject_rng(0, "a")).truth.labels.values == 1
    assert [components(part)[1] for part in (lumen, lumen[..., 0], lumen[..., -1])] == [2, 2, 4]


def test_joint_follows_a_thin_vessel_on_a_flat_background_and_labels_do_no_harm(necks):
    none, joint, labelled = (
        mean_scores(necks[:6], by(m)) for m in ("identity", "joint", "joint-labels")
    )
    assert joint["all", "dice"] > none["all", "dice"] + 8
    assert labelled["all", "error_mm"] < joint["all", "error_mm"] < 0.55 * none["all", "error_mm"]


def test_brainweb_follows_the_protocol_and_its_truth_undoes_it(data):
    groups = [
        brainweb.simulate_subject(data / "brainweb", n, subject_rng(7, str(n))) for n in range(40)
    ]
    assert groups[0].scans["PD"].values.shape == (160, 192)
    assert mean_scores(groups, by("identity"))["all", "dice"] == pytest.approx(63, abs=2)
    right = mean_scores(
        groups[:4], lambda s: [invert(m, m.grid) for m in s.truth.misalignments.values()]
    )
    assert right["all", "dice"] > 90
    assert mean_scores(groups[:2], by("ape"))["all", "error_mm"] < 0.6


def write_minc(path, values):
    """A MINC 1 file of (z, y, x) shorts on 1 mm voxels."""
    with netcdf_file(path, "w") as file:
        for axis, size in zip(("zspace", "yspace", "xspace"), values.shape, strict=True):
            file.createDimension(axis, size)
            described = file.createVariable(axis, "d", ())
            described.spacing, described.step, described.start = b"regular__", 1.0, -size / 2
        image = file.createVariable("image", "h", ("zspace", "yspace", "xspace"))
        image[:], image.signtype, image.valid_range = values, b"signed__", np.array([0.0, 4095])
        for name, value in (("image-min", 0), ("image-max", 4095)):
            file.createVariable(name, "d", ()).data[...] = value


@pytest.fixture
def site(tmp_path):
    """A stand-in for the BrainWeb site, which answers its form with a ring phantom."""
    radius = np.hypot(*(np.indices((217, 181)) - [[[108]], [[90]]]))
    phantom = np.array([3, 8, 2, 1, 5, 0])[np.digitize(radius, [30, 35, 50, 60, 70])]
    volume = np.broadcast_to(phantom, (3, *phantom.shape))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            body = b"<html>Try again later</html>"
            if self.path == "/form" and form["format_value"] + form["zip_value"] == [
                "minc",
                "gnuzip",
            ]:
                labelled = "crisp" in form["do_download_alias"][0]
                write_minc(tmp_path / "served.mnc", volume if labelled else 100 * volume)
                body = gzip.compress((tmp_path / "served.mnc").read_bytes())
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_brainweb_is_fetched_by_the_sites_form_and_loses_its_scalp(site, command, tmp_path):
    with pytest.raises(InputError, match="by hand"):
        brainweb.download(f"{site}/busy", tmp_path / "nothing")
    assert not list((tmp_path / "nothing").iterdir())

    config = f"name: t\nbrainweb_site: {site}/form\ndatasets:\n  b:\n    source: brainweb\n"
    (tmp_path / "config.yaml").write_text(config + "    cases: [1, 1, 1]\n    rows: {identity: {}}")
    done = command("run", tmp_path, "--", "results/t/b/data/subjects.tsv")
    assert done.returncode == 0, done.stderr
    scans, labels = brainweb.middle_slice(tmp_path / "results/t/downloads/brainweb")
    along = [labels.values[90 + radius, 108] for radius in (0, 32, 40, 55, 65)]
    assert along == [3, 2, 2, 1, 0]
    assert scans["T2"].values.max() == 1 and not scans["T2"].values[labels.values == 0].any()
