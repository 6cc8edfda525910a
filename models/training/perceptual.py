"""A perceptual loss: the distance between two images' normalized VGG-16 features."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor

# torchvision's indices of the convolutions in the first four blocks.
BLOCKS = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21)]
# The distance rewards any fine texture, so alone it makes the network draw a grid of this period.
GRID_PERIOD = 4
GRID_WEIGHT = 6000


def measure_grid_power(errors: Tensor) -> Tensor:
    """Returns [N]: the power of the periodic pattern in each of the [N, 3, H, W] `errors`."""
    pattern = F.pixel_unshuffle(errors, GRID_PERIOD).mean((2, 3))
    return pattern.unflatten(1, (3, -1)).var(2).mean(1)


class PerceptualLoss:
    def __init__(self, weights_path: Path) -> None:
        """`weights_path` is the model.safetensors of timm/vgg16.tv_in1k."""
        # ImageNet's channel statistics, on -1..1.
        self.mean = torch.tensor([-0.030, -0.088, -0.188]).view(3, 1, 1)
        self.std = torch.tensor([0.458, 0.448, 0.450]).view(3, 1, 1)
        with safe_open(weights_path, "pt", str(self.mean.device)) as file:
            self.layers = {
                index: [
                    file.get_tensor(f"features.{index}.{n}").float() for n in ("weight", "bias")
                ]
                for block in BLOCKS
                for index in block
            }

    def extract_features(self, x: Tensor) -> list[Tensor]:
        x = ((x - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        features: list[Tensor] = []
        for block in BLOCKS:
            x = F.max_pool2d(x, 2) if features else x
            for index in block:
                x = F.conv2d(x, *self.layers[index], padding=1).relu()
            features.append(F.normalize(x.float(), eps=1e-3))
        return features

    def measure_distances(self, images: Tensor, targets: Tensor) -> Tensor:
        """Returns [N] for two [N, 3, H, W] tensors on -1..1. Each includes the grid penalty."""
        pairs = zip(self.extract_features(images), self.extract_features(targets), strict=True)
        distances = torch.stack([(a - b).square().sum(1).mean((1, 2)) for a, b in pairs]).mean(0)
        return distances + GRID_WEIGHT * measure_grid_power(images - targets)
