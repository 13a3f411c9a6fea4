"""VoxelMorph's classic U-Net (Balakrishnan et al. 2019), in 2D and 3D."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

ENCODER = (16, 32, 32, 32)
# The layers at each resolution, from the coarsest to the voxels'.
DECODER = ((32,), (32,), (32,), (32, 32), (16, 16))
SLOPE = 0.2


def channels_last(values: Tensor) -> Tensor:
    """The memory order in which convolutions are fastest, on a CPU and on a GPU."""
    return values.movedim(1, -1).contiguous().movedim(-1, 1)


class Convolution(nn.Module):
    """Keeps the shape, or with a stride of two halves it."""

    def __init__(self, dim: int, inputs: int, outputs: int, stride: int = 1, size: int = 3):
        super().__init__()
        weight = nn.init.kaiming_normal_(torch.empty(outputs, inputs, *[size] * dim), SLOPE)
        self.weight = nn.Parameter(channels_last(weight))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self._stride, self._padding, self._dilation = [stride] * dim, [size // 2] * dim, [1] * dim

    def forward(self, values: Tensor) -> Tensor:
        given = values, self.weight, self.bias
        plain_cpu = values.is_cpu and not torch.is_autocast_enabled("cpu")
        if plain_cpu and torch.backends.mkldnn.is_available():
            # Left to choose, torch takes a routine four times as slow for one small volume.
            return torch.mkldnn_convolution(*given, self._padding, self._stride, self._dilation, 1)
        convolve = functional.conv3d if len(self._stride) == 3 else functional.conv2d
        return convolve(*given, self._stride, self._padding)


def activate(values: Tensor) -> Tensor:
    return functional.leaky_relu(values, SLOPE, inplace=True)


class Encoder(nn.Module):
    def __init__(self, dim: int, inputs: int, norms: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.norms = nn.ModuleList(norms or (nn.Identity() for _ in ENCODER))
        widths = zip((inputs, *ENCODER), ENCODER, strict=False)
        self.layers = nn.ModuleList(Convolution(dim, a, b, stride=2) for a, b in widths)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The images, then their features at each halved resolution."""
        features = [images]
        for layer, norm in zip(self.layers, self.norms, strict=True):
            features.append(activate(norm(layer(features[-1]))))
        return features


class Decoder(nn.Module):
    """Its output starts near zero."""

    def __init__(
        self, dim: int, inputs: int, outputs: int, widths: Sequence[Sequence[int]] = DECODER
    ) -> None:
        super().__init__()
        self.levels, channels = nn.ModuleList(), 0
        for skip, level in zip((inputs, *ENCODER)[::-1], widths, strict=True):
            pairs = zip((channels + skip, *level), level, strict=False)
            self.levels.append(nn.ModuleList(Convolution(dim, a, b) for a, b in pairs))
            channels = level[-1]
        self.head = Convolution(dim, channels, outputs)
        nn.init.normal_(self.head.weight, std=1e-5)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        values = features[-1]
        for skip, level in zip(features[::-1], self.levels, strict=True):
            if skip is not values:
                values = torch.cat([functional.interpolate(values, scale_factor=2.0), skip], 1)
            for layer in level.children():
                values = activate(layer(values))
        return self.head(values)
