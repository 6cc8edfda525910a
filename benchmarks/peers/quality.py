"""Compares recon's defaults with deepinv's DDRM and DiffPIR."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import deepinv
import numpy as np
import skimage
import timing
import torch
from service import Server

SIDE = 64
MARGIN = 8  # Not scored, because recon and deepinv assume different boundary conditions.
Scores = tuple[float, float]  # PSNR, LPIPS


def read_image(path: Path) -> torch.Tensor:
    return torch.from_numpy(skimage.io.imread(path)[..., :3]).permute(2, 0, 1)[None] / 255


def write_image(path: Path, image: torch.Tensor) -> Path:
    pixels = (image[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0).squeeze().numpy()
    skimage.io.imsave(path, pixels, check_contrast=False)
    return path


def crop_center(image: torch.Tensor, side: int) -> torch.Tensor:
    top, left = ((size - side) // 2 for size in image.shape[2:])
    return image[..., top : top + side, left : left + side].contiguous()


class Prior(timing.Subprocess):
    """The default prior as a denoiser on 0..1, with recon's network because it is faster."""

    def __init__(self, exchange_path: Path) -> None:
        size = [f"--height={SIDE}", f"--width={SIDE}"]
        super().__init__(
            [str(timing.BIN_DIRECTORY / "recon-unet"), *size, f"--denoise={exchange_path}"]
        )
        self.exchange_path = exchange_path

    def __call__(self, x: torch.Tensor, sigma: float) -> torch.Tensor:
        (2 * x - 1).float().numpy().tofile(self.exchange_path)
        print(2 * float(sigma), file=self.process.stdin, flush=True)
        self.read_line()
        return (torch.from_numpy(np.fromfile(self.exchange_path, np.float32)).view(x.shape) + 1) / 2


@dataclass
class Task:
    name: str
    noise: float
    physics: deepinv.physics.LinearPhysics  # The forward operator for deepinv.
    measure: Callable[[torch.Tensor], torch.Tensor]  # For recon; takes the uncropped image.
    command: list[object]


def make_tasks(shake_kernel: torch.Tensor, directory: Path) -> list[Task]:
    size, physics = (3, SIDE, SIDE), deepinv.physics

    def make_blur_task(name: str, noise: float, kernel: torch.Tensor) -> Task:
        kernel = (kernel / kernel.sum())[None, None]
        np.savetxt(directory / name, kernel[0, 0])
        valid_blur = physics.Blur(kernel, padding="valid")
        command = ["deblur", "--kernel", directory / name]
        return Task(
            name,
            noise,
            physics.BlurFFT(size, kernel),
            lambda x: crop_center(valid_blur(x), SIDE),
            command,
        )

    def downsample(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.interpolate(
            crop_center(x, SIDE), scale_factor=0.25, mode="bicubic", antialias=True
        )

    gaussian_1d = torch.exp(-(torch.arange(-8, 9) ** 2) / 8)
    known_mask = (torch.rand(1, 1, SIDE, SIDE) >= 0.7).float()
    mask = write_image(directory / "mask.png", 1 - known_mask)
    inpainting = physics.Inpainting(size, known_mask.expand(1, *size).contiguous())
    downscale = physics.Downsampling(size, "bicubic", factor=4)
    return [
        make_blur_task("camera shake", 0.025, shake_kernel),
        make_blur_task("Gaussian, std 2", 0.01, torch.outer(gaussian_1d, gaussian_1d)),
        Task("upscale x4", 0, downscale, downsample, ["upscale", "--factor=4"]),
        Task(
            "70% missing",
            0,
            inpainting,
            lambda x: crop_center(x, SIDE) * known_mask,
            ["inpaint", "--mask", mask],
        ),
    ]


class Evaluator:
    def __init__(self, server: Server, directory: Path) -> None:
        self.server, self.directory = server, directory

    def score_image(
        self, image: torch.Tensor, reference: torch.Tensor, margin: int = MARGIN
    ) -> Scores:
        pair = {"a.png": image, "b.png": reference}
        paths = [
            write_image(self.directory / k, crop_center(v, SIDE - 2 * margin))
            for k, v in pair.items()
        ]
        response = self.server.run_client("score", *paths)
        return response["psnr"], response["lpips"]

    def restore_image(self, y: torch.Tensor, command: list[object]) -> torch.Tensor:
        output_path = self.directory / "x.png"
        result = self.server.run_client(
            *command, write_image(self.directory / "y.png", y), "-o", output_path, "--seed=1"
        )
        self.steps = result["total_steps"]
        return read_image(output_path)


def print_scores(task: str, method: str, scores: list[Scores]) -> None:
    psnr, lpips = np.mean(scores, axis=0)
    print(f"{task:<18}{method:<34}{psnr:6.2f} dB  LPIPS {lpips:.3f}", flush=True)


def add_noise(y: torch.Tensor, noise: float, seed: int) -> torch.Tensor:
    z = torch.randn(y.shape, generator=torch.Generator().manual_seed(seed))
    return ((y + noise * z).clamp(0, 1) * 255).round() / 255


def evaluate_recon(task: Task, clean_images: list[torch.Tensor], evaluator: Evaluator) -> None:
    scores = []
    for i, clean_image in enumerate(clean_images):
        y = add_noise(task.measure(clean_image), task.noise, i)
        scores.append(
            evaluator.score_image(
                evaluator.restore_image(y, [*task.command, f"--noise={task.noise}"]), clean_image
            )
        )
    print_scores(task.name, f"recon, {evaluator.steps} steps", scores)


def evaluate_deepinv(
    task: Task, clean_images: list[torch.Tensor], evaluator: Evaluator, prior: Prior
) -> None:
    sigma = max(task.noise, 0.002)  # deepinv's solvers divide by sigma.
    task.physics.set_noise_model(deepinv.physics.GaussianNoise(sigma))
    sampling, l2 = deepinv.sampling, deepinv.optim.L2()
    solver_grids = [
        {
            f"DiffPIR, lambda {weight}, zeta {zeta}": sampling.DiffPIR(
                prior, l2, sigma=sigma, lambda_=weight, zeta=zeta
            )
            for weight, zeta in [(7, 0.1), (7, 1), (2, 1)]
        }
    ]
    if isinstance(task.physics, deepinv.physics.DecomposablePhysics):
        solver_grids.append({f"DDRM, eta {e}": sampling.DDRM(prior, eta=e) for e in (0.85, 1, 0.6)})

    def score_solver(solver: torch.nn.Module, i: int) -> Scores:
        y = add_noise(task.physics.A(crop_center(clean_images[i], SIDE)), task.noise, i)
        return evaluator.score_image(solver(y, task.physics, seed=i + 1), clean_images[i])

    for solver_grid in solver_grids:
        tuning_scores = {
            name: [score_solver(solver, 0), score_solver(solver, 1)]
            for name, solver in solver_grid.items()
        }
        _, best_name = max(
            (first[0] + second[0], name) for name, (first, second) in tuning_scores.items()
        )
        print_scores(
            task.name,
            best_name,
            tuning_scores[best_name]
            + [score_solver(solver_grid[best_name], i) for i in range(2, len(clean_images))],
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "image_directory", type=Path, help="a directory of clean PNGs, 96x96 or larger"
    )
    parser.add_argument("shake_kernel", type=Path, help="a camera-shake kernel, as CSV")
    parser.add_argument("--no-deepinv", action="store_true", help="skip deepinv's slow solvers")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Leaves the cores to the recon-unet subprocess.
    clean_images = [read_image(path) for path in sorted(args.image_directory.glob("*.png"))]
    shake_kernel = torch.from_numpy(np.loadtxt(args.shake_kernel, np.float32, delimiter=","))
    with (
        tempfile.TemporaryDirectory() as directory_name,
        Server(flags=["--lpips"]) as server,
        Prior(Path(directory_name) / "x") as prior,
    ):
        evaluator = Evaluator(server, Path(directory_name))
        for task in make_tasks(shake_kernel, Path(directory_name)):
            evaluate_recon(task, clean_images, evaluator)
            if not args.no_deepinv:
                evaluate_deepinv(task, clean_images, evaluator, prior)
    return 0


if __name__ == "__main__":
    sys.exit(main())
