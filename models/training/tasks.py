"""The training tasks. Each runs the server's ADMM solver on simulated measurements.

The network learns to predict the clean image from every iterate, so it is trained on the errors
that the solver really produces. No gradient passes between steps. Images are on -1..1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from camera_noise import CameraNoise, draw_uniform, make_dct_matrix, round_to_8_bits
from network import TASK_FEATURES
from shapes import render_blur_kernel, render_fibre_texture, render_hole_mask
from torch import Tensor

# A batch of problems and their solver state. The first axis of every tensor indexes the problems.
Problems = dict[str, Tensor]
SHAPE_COUNT = 4096


class Batch(NamedTuple):
    noisy: Tensor
    sigma: Tensor
    task: Tensor
    known_mask: Tensor
    target: Tensor
    error_weights: Tensor  # For each pixel.


def draw_log_uniform(x: Tensor, low: float, high: float) -> Tensor:
    return draw_uniform(x, math.log(low), math.log(high)).exp()


def draw_from_quantiles(x: Tensor, knots: dict[float, float]) -> Tensor:
    """`knots` maps quantiles to values, whose logarithm is interpolated."""
    logarithms = np.interp(draw_uniform(x).cpu(), list(knots), np.log(list(knots.values())))
    return torch.tensor(logarithms).float().exp()


def draw_grey(x: Tensor) -> tuple[Tensor, Tensor]:
    """Makes some images grey. Returns the images, and whether each stands for a grey file."""
    draws = draw_uniform(x)
    return torch.where(draws < 0.1, x.mean(1, keepdim=True), x), draws < 0.075


def add_white_noise(x: Tensor, sigma: Tensor, is_grey: Tensor) -> Tensor:
    """A grey file reaches the prior as three equal channels, so they share their noise."""
    noise = torch.randn_like(x)
    return x + sigma * torch.where(is_grey, noise.mean(1, keepdim=True), noise)


def scale_images(x: Tensor, source_scale: Tensor, mode: str = "bicubic") -> Tensor:
    """Each result shows the central `source_scale` of its image's width and height."""
    transforms = source_scale.view(-1, 1, 1) * torch.eye(2, 3)
    grid = F.affine_grid(transforms, list(x.shape), align_corners=True)
    return F.grid_sample(x, grid, mode, align_corners=True)


def stack_features(x: Tensor, sigma: Tensor | float = 0, **features: Tensor | float) -> Tensor:
    """As EncodeTask in server/model/compact_unet.cc. `sigma` is the measurement's noise."""
    zeros = torch.zeros(len(x), 1, 1, 1)
    features["noise_level"] = ((zeros + sigma) / 0.02).log1p() / 2
    return torch.cat([zeros + features.get(name, 0) for name in TASK_FEATURES], 1).flatten(1)


def solve_conjugate_gradients(
    apply: Callable[[Tensor], Tensor],
    b: Tensor,
    iteration_count: int,
    precondition: Callable[[Tensor], Tensor] = lambda r: r,
) -> Tensor:
    def dot(u: Tensor, v: Tensor) -> Tensor:
        return (u * v).sum((1, 2, 3), keepdim=True) + 1e-20

    x, direction, previous = torch.zeros_like(b), torch.zeros_like(b), 1
    for _ in range(iteration_count):
        z = precondition(b)
        product = dot(b, z)
        direction = z + product / previous * direction
        applied = apply(direction)
        step = product / dot(direction, applied)
        x, b, previous = x + step * direction, b - step * applied, product
    return x


class Task:
    step_count = 1

    def __init__(self, side: int) -> None:
        self.side, self.camera = side, CameraNoise(side)

    def draw_problems(self, x: Tensor) -> Problems:
        """Returns problems whose solutions are the crops `x`."""
        x, is_grey = draw_grey(x)
        ones = torch.ones_like(x[:, :1])
        start = 0.28 * draw_log_uniform(x, 0.85, 1.2)
        defaults = {
            "target": x,
            "dual": torch.zeros_like(x),
            "damping": 0 * start,
            "known_mask": 0 * ones,
            "error_weights": ones / 0.2**2,
            "start": start,
            "end": start / 4,
            # The remaining steps repeat the last level.
            "level_count": draw_uniform(x, 0.6 * self.step_count + 0.4, self.step_count + 2)
            .floor()
            .clamp(2, max(self.step_count, 2)),
        }
        return defaults | self.measure_images(x, is_grey)

    def measure_images(self, x: Tensor, is_grey: Tensor) -> Problems:
        """Returns "x0", "task", what solve_data_step needs, and replacements for defaults."""
        raise NotImplementedError

    def solve_data_step(self, problems: Problems, x0: Tensor, level: Tensor) -> Tensor:
        return x0

    def make_batch(self, problems: Problems, step: Tensor | int) -> Batch:
        position = (step / (problems["level_count"] - 1)).clamp_max(1)
        level = problems["start"] * (problems["end"] / problems["start"]) ** position
        dual = problems["dual"]
        noisy = self.solve_data_step(problems, problems["x0"] - dual, level) + dual
        return Batch(noisy, level.flatten(), *(problems[name] for name in Batch._fields[2:]))

    def update_state(self, problems: Problems, batch: Batch, denoised: Tensor) -> None:
        problems["x0"] = denoised.clamp(-1, 1)
        problems["dual"] = problems["damping"] * (batch.noisy - problems["x0"])

    def add_noise(
        self, y: Tensor, is_grey: Tensor, is_camera: Tensor, std: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the measurement, and the server's sigma: for camera noise, twice its level."""
        noisy, level, _ = self.camera.degrade_images(y, std, is_grey, 0.3)
        white = round_to_8_bits(add_white_noise(y, std, is_grey))
        sigma = torch.where(is_camera, 2 * level, std * draw_log_uniform(y, 0.92, 1.08))
        return torch.where(is_camera, noisy, white), sigma


class WhiteNoise(Task):
    """The diffusion prior itself."""

    def measure_images(self, x: Tensor, is_grey: Tensor) -> Problems:
        sigma = draw_from_quantiles(
            x, {0: 0.008, 0.06: 0.03, 0.42: 0.12, 0.78: 0.35, 0.94: 1.2, 0.985: 5, 1: 157}
        )
        noisy = add_white_noise(x, sigma, is_grey)
        # A file clips its noise, whereas a sampler's iterate does not.
        is_file = (draw_uniform(x) < 0.4) & (sigma < 0.5)
        return {
            "x0": torch.where(is_file, round_to_8_bits(noisy), noisy),
            "task": stack_features(x),
            "start": sigma,
            "end": sigma,
            "error_weights": torch.ones_like(x[:, :1]) / (sigma**2 + 0.03**2).clamp_max(4),
        }


class RealNoise(Task):
    TEXTURE_COUNT = 256

    def __init__(self, side: int) -> None:
        super().__init__(side)
        textures = [render_fibre_texture(seed, side) for seed in range(self.TEXTURE_COUNT)]
        self.textures = torch.tensor(np.stack(textures))[:, None]

    def add_texture(self, x: Tensor) -> Tensor:
        """Unlike noise, a texture scales a surface's colour, and ends at the surface's edge."""
        first, second = self.textures[torch.randint(self.TEXTURE_COUNT, (2, len(x)))]
        texture = first + draw_uniform(x, -0.5, 1).clamp_min(0) * second.mT
        smooth = self.camera.apply_blur(x, draw_uniform(x, 1, 3))
        projection = (smooth * torch.randn(len(x), 3, 1, 1)).sum(1, keepdim=True)
        std, mean = torch.std_mean(projection, (2, 3), keepdim=True)
        surface = (6 * (projection - mean) / (std + 1e-3) + draw_uniform(x, -3, 12)).sigmoid()
        contrast = draw_log_uniform(x, 0.015, 0.14) * (draw_uniform(x) < 0.2)
        return ((x + 1) * (contrast * surface * texture).exp() - 1).clamp_max(1)

    def measure_images(self, x: Tensor, is_grey: Tensor) -> Problems:
        is_noisy = draw_uniform(x) < 0.8
        # At full resolution, a camera's photo is much softer than the downscaled training photos.
        is_full_size = draw_uniform(x) < torch.where(is_noisy, 0.68, 0.35)
        std = torch.where(
            is_full_size,
            draw_from_quantiles(x, {0: 0.008, 0.12: 0.017, 0.8: 0.05, 1: 0.14}),
            draw_from_quantiles(x, {0: 0.005, 0.12: 0.015, 0.6: 0.05, 1: 0.22}),
        )
        soft = scale_images(x, 1 / draw_log_uniform(x, 0.8, 2.6).clamp_min(1))
        soft = self.camera.apply_blur(soft, 0.3 + 2.2 * draw_uniform(x) ** 3)
        mean = soft.mean((2, 3), keepdim=True)
        soft = torch.lerp(mean, soft, draw_uniform(x, 0.15, 1.3).clamp_max(1))
        x = torch.where(is_full_size, soft, x)
        # Faint textures, such as fur and cloth, are the easiest to mistake for noise.
        contrast = draw_uniform(x, 0.15, 3).clamp_max(1)
        x = torch.lerp(self.camera.apply_blur(x, torch.full_like(contrast, 6)), x, contrast)
        x = self.add_texture(x)
        # Photos at a high ISO speed are often underexposed.
        x = (x + 1) * draw_uniform(x, 0.15, 3.5).clamp_max(1) - 1
        # A camera smooths the chroma more than the luma.
        luma, chroma = self.camera.split_planes(x)
        chroma_blur = draw_uniform(x, -1, 1) + 1.2 * is_full_size
        x = self.camera.merge_planes(luma, self.camera.apply_blur(chroma, chroma_blur.clamp_min(0)))
        noisy, level, noiseless = self.camera.degrade_images(
            x, std * is_noisy, is_grey, torch.where(std < 0.06, 0.5 + 0.38 * is_full_size, 0.3)
        )
        return {
            # Chroma detail that the file cannot contain must not be synthesized.
            "target": noiseless,
            "x0": noisy,
            "task": stack_features(x, camera_noise=1),
            "start": level,
            "end": level,
            "error_weights": torch.ones_like(x[:, :1]) / ((std * is_noisy) ** 2 + 0.07**2),
        }


class Blur(Task):
    """A circular convolution. Along some axes, the pixels that wrap around are not measured."""

    step_count = 5

    def __init__(self, side: int) -> None:
        super().__init__(side)
        radius = min(side // 5, 20)
        kernels = np.stack([render_blur_kernel(i, 2 * radius + 1) for i in range(SHAPE_COUNT)])
        self.kernels = torch.tensor(kernels).float()[:, None]
        self.radius = radius

    def compute_spectra(self, kernels: Tensor) -> Tensor:
        padded = F.pad(kernels, (0, self.side - kernels.shape[2]) * 2)
        centered = padded.roll((-self.radius, -self.radius), (2, 3))
        return torch.fft.rfft2(centered / kernels.sum((2, 3), keepdim=True))

    def perturb_kernels(self, kernels: Tensor, strength: Tensor) -> Tensor:
        """An estimated or published kernel has errors in its size and its weights."""
        scaled = scale_images(
            kernels, (0.05 * strength * torch.randn_like(strength)).exp(), "bilinear"
        )
        gains = F.interpolate(torch.randn(len(kernels), 1, 9, 9), scaled.shape[2:], mode="bicubic")
        return scaled * (0.15 * strength * gains).exp()

    def measure_images(self, x: Tensor, is_grey: Tensor) -> Problems:
        kernels = self.kernels[torch.randint(SHAPE_COUNT, (len(x),))]
        is_camera = draw_uniform(x) < 0.4
        actual = self.perturb_kernels(kernels, is_camera * draw_uniform(x, -0.7, 1).clamp_min(0))
        # A camera blurs linear light, whereas the solver blurs encoded values.
        gamma = 1 + is_camera * draw_uniform(x, -1, 1.2).clamp_min(0)
        light = torch.fft.rfft2(((x + 1) / 2) ** gamma) * self.compute_spectra(actual)
        blurred = 2 * torch.fft.irfft2(light).clamp_min(0) ** (1 / gamma) - 1
        std = draw_from_quantiles(x, {0: 0.004, 0.2: 0.014, 0.85: 0.06, 1: 0.14})
        y, sigma = self.add_noise(blurred, is_grey, is_camera, std * (1 - 0.4 * is_camera))
        sigma = torch.where(is_camera, sigma.clamp_min(0.02), sigma)

        # The margin starts as a reflection of the measured pixels, as in the server.
        positions, measured, x0 = torch.arange(self.side), 1.0, y
        offsets = (torch.arange(kernels.shape[2]) - self.radius).abs()
        for axis in (2, 3):
            is_used = kernels.sum(5 - axis).flatten(1) > 2e-3
            margin = (is_used * offsets).amax(1, keepdim=True) * (torch.rand(len(x), 1) < 0.3)
            shape = (len(x), 1, -1, 1) if axis == 2 else (len(x), 1, 1, -1)
            sources = 2 * positions.clamp(margin, self.side - 1 - margin) - positions
            measured = measured * (sources == positions).view(shape)
            x0 = x0.gather(axis, sources.view(shape).expand_as(y))

        # The schedule varies around that of server/solvers/admm_defaults.cc.
        spectra = self.compute_spectra(kernels)
        bandwidth = (spectra.abs().square() > 1e-3).float().mean((2, 3), keepdim=True)
        exponent = torch.where(is_camera, 0.25, draw_uniform(x, 0.35, 0.75))
        weight = 0.28 * (bandwidth / 0.8).clamp(0.1, 1) ** exponent * draw_log_uniform(x, 0.7, 1.3)
        end = 0.45 * sigma.sqrt() * draw_log_uniform(x, 0.8, 1.25)
        return {
            "y": y * measured,
            "x0": x0,
            "measured": measured,
            "spectra": spectra,
            "scaled_rho": weight * sigma**2,
            "task": stack_features(x, sigma, blur=1, camera_noise=is_camera),
            "start": (0.45 * draw_log_uniform(x, 0.75, 1.35)).maximum(3 * end),
            "end": end,
            "damping": draw_uniform(x, 0.25, 0.5),
            "error_weights": (0.1 + 0.9 * measured) / 0.18**2,
        }

    def solve_data_step(self, problems: Problems, x0: Tensor, level: Tensor) -> Tensor:
        def apply_filter(x: Tensor, gains: Tensor) -> Tensor:
            return torch.fft.irfft2(torch.fft.rfft2(x) * gains)

        spectra, measured = problems["spectra"], problems["measured"]
        gram = spectra.abs().square() + problems["scaled_rho"] / level**2
        w = solve_conjugate_gradients(
            lambda r: measured * apply_filter(r, gram),
            problems["y"] - measured * apply_filter(x0, spectra),
            10,
            lambda r: measured * apply_filter(r, 1 / gram),
        )
        return x0 + apply_filter(w, spectra.conj())


def make_resampling_matrix(name: str, input_size: int, output_size: int) -> Tensor:
    """Returns [output_size, input_size]. The filter is truncated and renormalized at the border."""
    ratio = input_size / output_size
    offsets = torch.arange(input_size) + 0.5 - (torch.arange(output_size)[:, None] + 0.5) * ratio
    d = offsets.abs() / max(ratio, 1)
    weights = {
        "bicubic": torch.where(d < 1, 1 + d * d * (1.5 * d - 2.5), (2 - d) ** 2 * (1 - d) / 2)
        * (d < 2),
        "area": ((ratio + 1) / 2 - offsets.abs()).clamp(0, 1),
        "lanczos": d.sinc() * (d / 3).sinc() * (d < 3),
        "bilinear": (1 - d).clamp_min(0),
        "aliased bilinear": (1 - offsets.abs()).clamp_min(0),
        "nearest before": (offsets + 0.01).abs() < 0.5,
        "nearest after": (offsets - 0.01).abs() < 0.5,
    }[name].float()
    return weights / weights.sum(1, keepdim=True)


def measure_fine_detail(y: Tensor) -> Tensor:
    """As the log ratio in server/estimation/aliasing.cc. Returns [N, 1, 1, 1]."""
    dct = make_dct_matrix()
    patches = y.mean(1).unfold(1, 8, 5).unfold(2, 8, 5).flatten(1, 2) / 2
    power = (dct @ patches @ dct.T).square() + 1e-6
    band = torch.arange(8).maximum(torch.arange(8)[:, None])
    high, middle = (power[..., mask].mean(2) for mask in (band == 7, (band == 3) | (band == 4)))
    weights = middle.sqrt()
    return ((weights * (high / middle).log()).sum(1) / weights.sum(1)).view(-1, 1, 1, 1)


class Downscale(Task):
    """The data step is a projection. With camera noise, the actual filter is unknown too."""

    step_count = 3
    FACTORS = {2: 0.34, 3: 0.07, 4: 0.55, 8: 0.04}
    # (actual filter, assumed filter, whether the noise is a camera's): the share of the problems.
    VARIANTS = {
        ("bicubic", "bicubic", False): 0.22,
        ("area", "area", False): 0.03,
        ("bicubic", "bicubic", True): 0.27,
        ("area", "area", True): 0.03,
        ("area", "bicubic", True): 0.1,
        ("lanczos", "bicubic", True): 0.08,
        ("bilinear", "bicubic", True): 0.03,
        ("aliased bilinear", "bicubic", True): 0.06,
        ("nearest before", "bicubic", True): 0.09,
        ("nearest after", "bicubic", True): 0.09,
    }
    # The median of measure_fine_detail over whole photos, by the first word of the actual filter.
    TYPICAL_FINE_DETAIL = {
        "bicubic": -2.8,
        "area": -2.3,
        "lanczos": -2.7,
        "bilinear": -3.1,
        "aliased": -2.0,
        "nearest": -1.6,
    }

    def __init__(self, side: int) -> None:
        """Matrices are padded to [side, side]: the measurement is repeated by reflection."""
        super().__init__(side)
        rows = []
        for factor, factor_share in self.FACTORS.items():
            size = side // factor
            reflection = torch.tensor(np.pad(np.arange(size), (0, side - size), "symmetric"))
            upscale = F.pad(make_resampling_matrix("bicubic", size, side), (0, side - size))
            for (*filters, is_camera), share in self.VARIANTS.items():
                actual, assumed = (make_resampling_matrix(name, side, size) for name in filters)
                inverse = F.pad(assumed.pinverse(), (0, side - size))
                matrices = torch.stack([actual[reflection], assumed[reflection], inverse, upscale])
                detail = self.TYPICAL_FINE_DETAIL[filters[0].split()[0]]
                settings = [factor, is_camera, factor_share * share, detail]
                rows.append((matrices, torch.tensor(settings)))
        self.matrices, self.settings = map(torch.stack, zip(*rows, strict=True))

    def measure_images(self, x: Tensor, is_grey: Tensor) -> Problems:
        index = self.settings[:, 2].multinomial(len(x), replacement=True)
        actual, assumed, inverse, upscale = self.matrices[index].split(1, 1)
        factor, camera_flag, _, typical_detail = self.settings[index, :, None, None].split(1, 1)
        std = draw_log_uniform(x, 0.008, 0.13) * (draw_uniform(x) < 0.3 + 0.1 * camera_flag)
        y, sigma = self.add_noise(actual @ x @ actual.mT, is_grey, camera_flag > 0, std)
        features = {"downscale": 1, "log2_factor": factor.log2() - 2, "camera_noise": camera_flag}
        # The server measures the whole photo, which varies less than a small crop.
        detail = torch.lerp(
            measure_fine_detail(y), typical_detail + 0.6 * torch.randn_like(std), 0.55
        )
        features["aliasing"] = camera_flag * (detail + 2.4).clamp(-1, 1.5)
        return {
            "y": y,
            "x0": upscale @ y @ upscale.mT,
            "assumed": assumed,
            "inverse": inverse,
            "damping": 0.3 * (sigma == 0),
            "task": stack_features(x, sigma, **features),
        }

    def solve_data_step(self, problems: Problems, x0: Tensor, level: Tensor) -> Tensor:
        assumed, inverse = problems["assumed"], problems["inverse"]
        return x0 + inverse @ (problems["y"] - assumed @ x0 @ assumed.mT) @ inverse.mT


def fill_smoothly(y: Tensor, known_mask: Tensor) -> Tensor:
    """As FillSmoothly in server/operators/mask.cc. `y` is 0 at missing pixels."""
    if y.shape[2] == 1:
        return y

    def apply_laplacian(x: Tensor) -> Tensor:
        padded = F.pad(x, (1, 1, 1, 1), "replicate")
        return -padded[..., 1:-1].diff(2, 2) - padded[:, :, 1:-1].diff(2, 3)

    def apply_bending(x: Tensor) -> Tensor:
        return (1 - known_mask) * apply_laplacian(apply_laplacian(x) + 0.5 * x)

    coarse_y, fraction = (F.avg_pool2d(x, 2, ceil_mode=True) for x in (y, known_mask))
    coarse = fill_smoothly(coarse_y / fraction.clamp_min(0.25), (fraction > 0).float())
    x = y + (1 - known_mask) * F.interpolate(coarse, y.shape[2:], mode="bicubic")
    return x - solve_conjugate_gradients(apply_bending, apply_bending(x), 12)


class Mask(Task):
    """Scattered pixels, scratches and small holes. The data step is a projection."""

    step_count = 4

    def __init__(self, side: int) -> None:
        super().__init__(side)
        masks = np.stack([render_hole_mask(seed, side) for seed in range(SHAPE_COUNT)])
        self.hole_masks = torch.tensor(masks)[:, None]

    def measure_images(self, x: Tensor, is_grey: Tensor) -> Problems:
        scattered = torch.rand_like(x[:, :1]) > 0.1 + 0.82 * draw_uniform(x) ** 0.6
        holes = self.hole_masks[torch.randint(SHAPE_COUNT, (len(x),))]
        known_mask = torch.where(draw_uniform(x) < 0.75, scattered, holes).float()
        sigma = draw_log_uniform(x, 0.01, 0.15) * (draw_uniform(x) < 0.15)
        y = known_mask * round_to_8_bits(add_white_noise(x, sigma, is_grey))
        return {
            "y": y,
            "x0": fill_smoothly(y, known_mask).clamp(-1, 1),
            "known_mask": known_mask,
            "damping": draw_uniform(x, 0.3, 0.6) * (sigma == 0),
            "task": stack_features(x, sigma, mask=1),
            # With no noise, the server keeps the known pixels.
            "error_weights": (1 - 0.9 * known_mask * (sigma == 0)) / 0.18**2,
        }

    def solve_data_step(self, problems: Problems, x0: Tensor, level: Tensor) -> Tensor:
        return torch.lerp(x0, problems["y"], problems["known_mask"])


TASKS = {"white": WhiteNoise, "real": RealNoise, "blur": Blur, "downscale": Downscale, "mask": Mask}
