"""Simulates the noise of real photos: correlated, signal-dependent, clipped and compressed."""

import io
import math
import random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor


def draw_uniform(x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """Returns one value for each image in `x`, as [N, 1, 1, 1]."""
    return low + (high - low) * torch.rand(len(x), 1, 1, 1)


def round_to_8_bits(x: Tensor) -> Tensor:
    return ((x.clamp(-1, 1) + 1) * 127.5).round() / 127.5 - 1


def normalize_rms(x: Tensor) -> Tensor:
    """Scales each image to a root mean square of 1."""
    return x / x.square().mean((1, 2, 3), keepdim=True).sqrt()


def make_dct_matrix() -> Tensor:
    index = torch.arange(8)
    cosines = torch.cos(math.pi / 8 * index[:, None] * (index + 0.5))
    return cosines / cosines.norm(dim=1, keepdim=True)


def estimate_noise_level(x: Tensor) -> Tensor:
    """As EstimateNoiseLevel in server/estimation: the residual of the flattest 16x16 blocks."""
    positions = torch.linspace(-1, 1, 16)
    monomials = [positions[:, None] ** i * positions**j for i in range(3) for j in range(3 - i)]
    basis = torch.linalg.qr(torch.stack(monomials).flatten(1).T).Q
    blocks = x.unfold(2, 16, 9).unfold(3, 16, 9).flatten(4).flatten(2, 3)
    variances = (blocks - blocks @ basis @ basis.T).square().mean((1, 3))
    return variances.quantile(0.25, dim=1).sqrt().view(-1, 1, 1, 1)


class NoisyPhotos(NamedTuple):
    noisy: Tensor
    level: Tensor  # What the server might estimate.
    noiseless: Tensor  # With the chroma resolution of `noisy`.


class CameraNoise:
    """Every parameter is drawn per image."""

    def __init__(self, side: int) -> None:
        steps = torch.arange(side)
        self.squared_distances = (steps[:, None] - steps).square()
        self.to_ycbcr = torch.tensor(
            [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
        )
        self.to_rgb = self.to_ycbcr.inverse()
        self.dct = make_dct_matrix()
        buffer = io.BytesIO()
        Image.new("RGB", (8, 8)).save(buffer, "JPEG", quality=50)
        self.tables = torch.tensor(list(Image.open(buffer).quantization.values()))

    def apply_blur(self, x: Tensor, std: Tensor) -> Tensor:
        down, across = (
            (
                -self.squared_distances / (2 * (std * draw_uniform(x, 0.8, 1.25)) ** 2 + 1e-4)
            ).softmax(-1)
            for _ in range(2)
        )
        return down @ x @ across.mT

    def quantize_blocks(self, planes: Tensor, table: Tensor, scale: Tensor) -> Tensor:
        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
        step = (table.view(8, 8) * scale[..., None, None]).round().clamp(1, 255) / 127.5
        blocks = self.dct.T @ (((self.dct @ blocks @ self.dct.T) / step).round() * step) @ self.dct
        return blocks.transpose(3, 4).flatten(4).flatten(2, 3)

    def split_planes(self, x: Tensor) -> list[Tensor]:
        """Returns the luma plane, and the two chroma planes."""
        return torch.einsum("oc,nchw->nohw", self.to_ycbcr, x).split([1, 2], 1)

    def merge_planes(self, luma: Tensor, chroma: Tensor) -> Tensor:
        return torch.einsum("oc,nchw->nohw", self.to_rgb, torch.cat([luma, chroma], 1))

    def compress_jpeg(
        self, x: Tensor, scale: Tensor | None, is_subsampled: Tensor, offset: tuple[int, int]
    ) -> Tensor:
        """`offset` shifts the block grid, as in a cropped photo. `scale` is that of the tables.

        With no `scale`, nothing is quantized.
        """

        def quantize(planes: Tensor, table: Tensor) -> Tensor:
            return planes if scale is None else self.quantize_blocks(planes, table, scale)

        side, (top, left) = x.shape[2], offset
        luma, chroma = self.split_planes(F.pad(x, (left, 16 - left, top, 16 - top), "replicate"))
        subsampled = quantize(F.avg_pool2d(chroma, 2), self.tables[1])
        chroma = torch.where(
            is_subsampled,
            F.interpolate(subsampled, scale_factor=2, mode="bilinear"),
            quantize(chroma, self.tables[1]),
        )
        x = self.merge_planes(quantize(luma, self.tables[0]), chroma)
        return x[..., top : top + side, left : left + side]

    def draw_octave(self, x: Tensor, std: Tensor) -> Tensor:
        return normalize_rms(self.apply_blur(torch.randn_like(x), std))

    def draw_noise_field(
        self, x: Tensor, grain: Tensor, tail_gain: Tensor, sharpening: Tensor
    ) -> Tensor:
        """Returns unit-variance noise: white noise blurred by `grain`, plus two coarser octaves."""
        fine = self.draw_octave(x, grain)
        # In-camera sharpening removes low frequencies, and noise reduction leaves a coarse tail.
        field = fine - sharpening * self.apply_blur(fine, grain + draw_uniform(x, 0.7, 1.6))
        field = normalize_rms(field)
        for low, high, gain in [(1.0, 2.0, 1.0), (2.5, 6.0, 0.6)]:
            octave = self.draw_octave(x, grain + draw_uniform(x, low, high))
            field = field + gain * tail_gain * draw_uniform(x) * octave
        return normalize_rms(field)

    def draw_noise(self, x: Tensor, is_grey: Tensor, is_typical: Tensor) -> Tensor:
        """Returns noise for the image `x`, with a standard deviation of about 1.

        With `is_typical`, it has the spectrum of a camera's JPEG at full resolution. That varies
        little between cameras, which lets the network tell such noise from texture.
        """

        def draw(typical: tuple[float, float], other: tuple[float, float]) -> Tensor:
            return draw_uniform(x, *typical).where(is_typical, draw_uniform(x, *other)).clamp_min(0)

        grey = x.mean(1, keepdim=True)
        grain = draw((0.56, 0.84), (-0.1, 1.15))
        sharpening = draw((-1, 0.3), (-1, 0.8))
        luma = self.draw_noise_field(grey, grain, draw((0.2, 0.7), (-0.7, 0.9)), sharpening)
        chroma = self.draw_noise_field(
            x[:, 1:], grain + draw((0.4, 1.9), (-0.8, 2.4)), draw((0, 1), (-0.4, 1.6)), sharpening
        )
        chroma_gain = draw((0.17, 0.85), (-0.12, 1.25)) ** 1.2 * ~is_grey
        noise = self.merge_planes(luma, chroma_gain * chroma)
        # Edge-aware noise reduction leaves more noise near edges, and a heavy tail of speckles.
        radius = draw_uniform(x, 1, 2.5)
        activity = self.apply_blur((grey - self.apply_blur(grey, radius)).abs(), radius)
        edge_gain = draw_uniform(x, -1, 1).clamp_min(0) * activity / (activity + 0.03)
        speckle = self.draw_octave(grey, draw((0.7, 2), (-1, 1)))
        noise = noise * (draw_uniform(x, -0.5, 0.4).clamp_min(0) * speckle).exp()
        noise = normalize_rms(noise)
        return noise * (1 + edge_gain) * (x.clamp(-1, 1) + 1.2) ** draw_uniform(x, -0.7, 0.5)

    def degrade_images(
        self, x: Tensor, noise_std: Tensor, is_grey: Tensor, typical_probability: Tensor | float
    ) -> NoisyPhotos:
        """An image whose `noise_std` is 0 is usually not compressed either."""
        noise = noise_std * self.draw_noise(x, is_grey, draw_uniform(x) < typical_probability)
        # The server estimates on the whole photo, which usually has flatter areas than the crop.
        is_flattest = draw_uniform(x) < torch.where(noise_std > 0, 0.3, 0.55)
        contrast = torch.where(is_flattest, 1, 0.7 * draw_uniform(x) ** 2)
        flattened = torch.lerp(0.8 * x.mean((2, 3), keepdim=True), x, contrast)
        scale = 0.06 + 1.8 * draw_uniform(x) ** 3  # Quality 97 to 27.
        is_subsampled = draw_uniform(x) < 0.7
        is_compressed = draw_uniform(x) < torch.where(noise_std > 0, 0.6, 0.25)
        offset = (random.randrange(16), random.randrange(16))

        def degrade(clean: Tensor) -> Tensor:
            noisy = (clean + noise).clamp(-1, 1)
            compressed = self.compress_jpeg(noisy, scale, is_subsampled, offset)
            return round_to_8_bits(torch.where(is_compressed, compressed, noisy))

        # Those areas may also have less noise than the crop.
        error = 0.2 * torch.randn_like(scale) + draw_uniform(x, -1.1, 1.3).clamp_max(0)
        return NoisyPhotos(
            degrade(x),
            (estimate_noise_level(degrade(flattened)) * error.exp()).clamp_min(0.01),
            self.compress_jpeg(x, None, is_compressed & is_subsampled, offset).clamp(-1, 1),
        )
