import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import rigid
from sklearn.metrics import f1_score

from cohortreg.data.simulated import Truth
from cohortreg.evaluation.diagnostics import rotation_degrees
from cohortreg.evaluation.truth import mean_surface_distance, score
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.image import LabelMap
from cohortreg.geometry.transforms import Linear


def scores(transform):
    labels = np.zeros((30, 30), np.uint8)
    labels[8:18, 8:18], labels[18:22, 8:18] = 1, 2
    truth = Truth(
        LabelMap(labels, Grid((30, 30), np.diag([2.0, 2.0, 1.0]))),
        {"T2": Linear(homogeneous(np.eye(2), [4, 0]))},
    )
    return labels, {(s, m): v for s, m, v in score({"T2": Linear(transform)}, truth)}


def test_an_uncorrected_shift_scores_its_length_and_scikit_learns_dice():
    labels, found = scores(np.eye(3))
    dice = f1_score(labels.ravel(), np.roll(labels, -2, 0).ravel(), labels=[1, 2], average="macro")
    assert found["all", "error_mm"] == pytest.approx(4)
    assert found["all", "dice"] == pytest.approx(100 * dice)


def test_the_right_answer_is_perfect_and_a_mirror_folds():
    _, found = scores(homogeneous(np.eye(2), [-4, 0]))
    assert [found["all", metric] for metric in ("error_mm", "dice", "folded_voxels")] == [0, 100, 0]
    assert scores(np.diag([-1.0, 1, 1]))[1]["all", "folded_voxels"] == 29 * 29


def test_rotation_angles_ignore_scale():
    assert rotation_degrees(rigid((0, 17, 0)) @ np.diag([1.2, 1.2, 1.2, 1])) == pytest.approx(17)
    assert rotation_degrees(rigid((0, 0, 17))[np.ix_([0, 1, 3], [0, 1, 3])]) == pytest.approx(17)


def test_surface_distance_agrees_with_simpleitks_distance_maps():
    x, y = np.indices((40, 30))
    masks = [np.hypot(x - 18, y - 14) < 9, np.hypot(x - 21, 1.3 * (y - 15)) < 8]
    rims, distances = [], []
    for mask in masks:
        image = sitk.GetImageFromArray(mask.astype(np.uint8))
        image.SetSpacing((2.0, 0.5))
        rim = sitk.BinaryContour(image, fullyConnected=False)
        rims.append(sitk.GetArrayFromImage(rim) > 0)
        distance = sitk.SignedMaurerDistanceMap(rim, squaredDistance=False, useImageSpacing=True)
        distances.append(np.abs(sitk.GetArrayFromImage(distance)))
    expected = np.concatenate([distances[0][rims[1]], distances[1][rims[0]]]).mean()
    found = mean_surface_distance(masks, Grid((40, 30), np.diag([0.5, 2.0, 1.0])))
    assert found == pytest.approx(expected, rel=1e-4)


def test_folds_are_counted_once_in_a_volume_of_many_slabs():
    grid = Grid((257, 256, 5), np.eye(4))
    truth = Truth(LabelMap(np.ones(grid.shape, np.uint8), grid), {"T2": Linear(np.eye(4))})
    rows = score({"T2": Linear(np.diag([-1.0, 1, 1, 1]))}, truth)
    assert ("all", "folded_voxels", 256 * 255 * 4) in rows
