"""Dice as Li et al. 2024 print it. They measured it on their own data, not on ours."""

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
# By the kind of data set, then by row, then by column.
PUBLISHED = {
    "carotid": {row: dict(zip(CAROTID_COLUMNS, x, strict=False)) for row, x in _TABLE_1.items()},
    "brainweb": {"gmm-coregnet": {"Avg": 76.02}},
}
