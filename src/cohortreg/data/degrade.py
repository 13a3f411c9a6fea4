"""Make a scan poorer."""

import numpy as np
import torch

from cohortreg.geometry.image import Image
from cohortreg.geometry.separable import blur


def degraded(image: Image, voxels: int, noise: float, rng: np.random.Generator) -> Image:
    """With at most so many voxels along each axis, and Rician noise of this deviation."""
    shape = np.minimum(image.grid.shape, voxels)
    widths = 0.45 * np.sqrt((image.grid.shape / shape) ** 2 - 1)
    values = torch.from_numpy(np.nan_to_num(image.values, posinf=0, neginf=0).copy())
    real, imaginary = rng.normal(0, noise, (2, *shape))
    shrunk = blur(values, widths.tolist(), shape.tolist()).numpy()
    return Image(np.hypot(shrunk + real, imaginary).astype(np.float32), image.grid.resized(shape))
