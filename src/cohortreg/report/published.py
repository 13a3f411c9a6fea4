"""Figures as the two papers print them. They measured them on their own data, not on ours."""

from collections.abc import Mapping, Sequence

CAROTID_COLUMNS = ("Avg", "VL", "VM", "Cal", "Lip", "Hem")
_TABLE_1 = {
    "identity": (70.18, 83.52, 71.55, 44.97, 58.89, 73.97),
    "syn": (77.67, 87.52, 78.58, 56.42, 64.02, 81.49),
    "ape": (78.11, 88.77, 76.34, 58.33, 66.34, 82.64),
    "voxelmorph": (76.71, 87.47, 77.80, 53.35, 60.28, 81.30),
    "x-coreg": (75.22, 87.54, 77.79, 50.67, 63.31, 78.47),
    "gmm-coregnet": (79.41, 88.06, 80.20, 60.29, 67.52, 85.45),
    "gmm-coregnet-no-dispersion": (78.23,),
    "gmm-coregnet-no-label": (78.45,),
}
_TABLE_1_RIGHT = {
    "identity": (54.21, 81.10, 61.61, 27.22, 28.86, 49.29),
    "syn": (59.77, 83.19, 63.76, 33.78, 32.09, 53.48),
    "ape": (60.27, 83.83, 64.28, 34.44, 30.32, 54.39),
    "voxelmorph": (60.55, 84.67, 64.61, 32.77, 33.77, 52.61),
    "gmm-coregnet": (62.88, 85.69, 68.07, 36.71, 36.09, 55.70),
}


def _by_column(table: Mapping[str, Sequence[float]]) -> dict[str, dict[str, float]]:
    return {row: dict(zip(CAROTID_COLUMNS, x, strict=False)) for row, x in table.items()}


# By the kind of data set, then by metric, row and column.
PUBLISHED = {
    "carotid": {"dice": _by_column(_TABLE_1)},
    "carotid-clinical": {"segmentation_dice": _by_column(_TABLE_1_RIGHT)},
    "brainweb": {"dice": {"gmm-coregnet": {"Avg": 76.02}}},
}

# Fig. 2 of Glocker et al. 2009, by noise and corruption: the ABD's mean and deviation, with one λ.
PUBLISHED_ABD = {
    condition: {"identity": (2.16, 0.46), "mrf-fixed": conventional, "mrf-prior-fixed": learned}
    for condition, conventional, learned in (
        ((0.1, False), (0.42, 0.11), (0.16, 0.06)),
        ((1.0, False), (0.73, 0.18), (0.42, 0.15)),
        ((5.0, False), (1.17, 0.26), (0.79, 0.25)),
        ((0.1, True), (1.52, 0.49), (0.69, 0.12)),
    )
}
