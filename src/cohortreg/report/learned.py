"""Pictures of the priors that a study's methods used."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch

from cohortreg.config.methods import PRIORS, WITH_MIXTURE
from cohortreg.io.model import read_model, read_weights
from cohortreg.report.clusters import draw_clusters
from cohortreg.report.mixture import draw_mixture
from cohortreg.similarity.mixture import IntensityPrior


def draw_learned(files: Mapping[str, Path], folder: Path) -> Iterator[tuple[str, Path]]:
    """Draw each method's file into the folder, and yield each picture with its caption."""
    for file in dict.fromkeys(file for method, file in files.items() if method in PRIORS):
        users = [method for method in files if files[method] == file]
        draw_clusters(file, [picture := folder / f"{users[0]}-clusters.png"])
        yield (
            f"The deformation prior of {', '.join(users)}: points of one colour move alike.",
            picture,
        )
    for method in (method for method in files if method in WITH_MIXTURE):
        cohort, weights = read_model(files[method]).cohort, read_weights(files[method])
        if len(cohort.structures) > 1:
            prior = IntensityPrior(
                *(torch.from_numpy(weights[x.name]) for x in fields(IntensityPrior))
            )
            no_voxels = [np.empty((len(cohort.contrasts), 0))] * len(cohort.structures)
            names = {label: f"label {label}" for label in cohort.structures}
            picture = folder / f"{method}-mixture.png"
            draw_mixture({"": (prior, no_voxels)}, cohort.contrasts, names, method, [picture])
            yield f"The intensity prior of {method}: an ellipse for each label.", picture
