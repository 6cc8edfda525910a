"""The compact prior: a U-Net without normalization or attention."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FEATURE_COUNT = 64
EMBEDDING_SIZE = 128
# The columns of `task`, which describes the error in the input. All zeros mean white noise.
TASK_FEATURES = (
    "blur",
    "downscale",
    "log2_factor",
    "mask",
    "camera_noise",
    "noise_level",
    "aliasing",
)
# An orthonormal basis of 2x2 RGB patches: three opponent colours times four Haar wavelets.
COLOURS = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
WAVELETS = torch.tensor([[1.0, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) / 2
BASIS = torch.kron(COLOURS, WAVELETS)
# The typical standard deviation of each coefficient in photos on -1..1.
COEFFICIENT_STDS = [1.6, 0.2, 0.2, 0.1, 0.5, 0.05, 0.05, 0.03, 0.25, 0.04, 0.04, 0.03]


def make_conv(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    nn.init.normal_(conv.weight, std=(9 * in_channels) ** -0.5)
    return conv


class ModulatedConv(nn.Module):
    """conv(silu(x (1 + scale) + shift)), with scale and shift computed from the noise level."""

    def __init__(self, in_channels: int, out_channels: int, use_silu: bool) -> None:
        super().__init__()
        self.use_silu = use_silu
        self.film = nn.Linear(EMBEDDING_SIZE, 2 * in_channels)
        self.conv = make_conv(in_channels, out_channels)
        nn.init.zeros_(self.film.weight)
        nn.init.zeros_(self.conv.weight)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            scale, shift = self.film(embedding)[:, :, None, None].chunk(2, 1)
        x = x * (1 + scale) + shift
        return self.conv(F.silu(x) if self.use_silu else x)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = make_conv(channels, channels)
        self.second = ModulatedConv(channels, channels, use_silu=True)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return x + self.second(self.first(x), embedding)


def upsample_and_convolve(x: Tensor, weight: Tensor) -> Tensor:
    """Nearest-neighbour 2x upsampling and a 3x3 convolution, as one 4x4 transposed convolution."""
    weight = F.pad(weight, (0, 0, 0, 1)) + F.pad(weight, (0, 0, 1, 0))
    weight = F.pad(weight, (0, 1)) + F.pad(weight, (1, 0))
    return F.conv_transpose2d(x, weight.flip(2, 3).transpose(0, 1), stride=2, padding=1)


class CompactUNet(nn.Module):
    def __init__(self, channels: list[int], block_counts: list[int]) -> None:
        super().__init__()
        self.embedding = nn.Sequential(
            nn.Linear(FEATURE_COUNT, EMBEDDING_SIZE),
            nn.SiLU(),
            nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE),
            nn.SiLU(),
        )
        self.task_embedding = nn.Linear(len(TASK_FEATURES), EMBEDDING_SIZE, bias=False)
        stages = list(zip(channels, block_counts, strict=True))
        pairs = list(zip(channels, channels[1:], strict=False))
        self.register_buffer("basis", BASIS.clone(), persistent=False)
        self.register_buffer(
            "stds", torch.tensor(COEFFICIENT_STDS).view(12, 1, 1), persistent=False
        )
        self.input = make_conv(16, channels[0])
        self.encoder, self.decoder = (
            nn.ModuleList(nn.ModuleList(ResidualBlock(c) for _ in range(n)) for c, n in side)
            for side in (stages, stages[:-1])
        )
        self.downsample = nn.ModuleList(make_conv(fine, coarse, 2) for fine, coarse in pairs)
        self.upsample = nn.ModuleList(make_conv(coarse, fine) for fine, coarse in pairs)
        self.output = ModulatedConv(channels[0], 12, use_silu=False)

    def run_layers(self, x: Tensor, sigma: Tensor, task: Tensor) -> Tensor:
        """[N, 16, H / 2, W / 2] to [N, 12, H / 2, W / 2]."""
        with torch.autocast(x.device.type, enabled=False):
            half = FEATURE_COUNT // 2
            frequencies = (torch.arange(half, device=x.device) * (-math.log(1e4) / half)).exp()
            angles = 4 * sigma.log()[:, None] * frequencies
            embedding = self.embedding[0](torch.cat([angles.cos(), angles.sin()], 1))
            embedding = self.embedding[1:](embedding + self.task_embedding(task))
        x = self.input(x.contiguous(memory_format=torch.channels_last))
        skips = []
        for stage, blocks in enumerate(self.encoder):
            for block in blocks:
                x = block(x, embedding)
            if stage < len(self.downsample):
                skips.append(x)
                x = self.downsample[stage](x)
        for stage in reversed(range(len(self.decoder))):
            x = upsample_and_convolve(x, self.upsample[stage].weight) + skips[stage]
            for block in self.decoder[stage]:
                x = block(x, embedding)
        return self.output(x, embedding)

    def forward(self, noisy: Tensor, sigma: Tensor, task: Tensor, known_mask: Tensor) -> Tensor:
        """Returns the posterior mean of x, given noisy = x + sigma * noise, both on -1..1.

        noisy: [N, 3, H, W], with H and W multiples of 2 ** len(channels). sigma: [N].
        task: [N, len(TASK_FEATURES)]. With an operator in it, `noisy` is an iterate of ADMM.
        known_mask: [N, 1, H, W]. For a mask operator it is 1 at measured pixels; otherwise 0.
        """
        signal = (1 + sigma.view(-1, 1, 1, 1) ** 2).rsqrt()
        noise = sigma.view(-1, 1, 1, 1) * signal
        # The preconditioning of Karras et al. 2022, for each coefficient. It stays in fp32.
        z = (self.basis[:, :, None, None] * F.pixel_unshuffle(signal * noisy, 2)[:, None]).sum(2)
        gain = (noise**2 + (signal * self.stds) ** 2).rsqrt()
        patches = torch.cat([gain * z, F.pixel_unshuffle(known_mask, 2)], 1)
        output = self.run_layers(patches, sigma, task)
        z = gain * self.stds * (signal * gain * self.stds * z + noise * output.float())
        return F.pixel_shuffle((self.basis[:, :, None, None] * z[:, :, None]).sum(1), 2)
