"""The simulated degradations on which the defaults are tuned and scored."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from service import Server

Scores = tuple[float, float]  # PSNR, LPIPS


@dataclass(frozen=True)
class Task:
    name: str
    command: str
    flags: tuple[str, ...]  # For both `recon degrade` and `command`.
    missing_fraction: float = 0


def list_tasks(shake_kernel: Path) -> list[Task]:
    """Returns the five headline tasks."""
    return [
        Task("shake", "deblur", (f"--kernel={shake_kernel}", "--noise=0.025")),
        Task("gaussian", "deblur", ("--gaussian=2", "--noise=0.01")),
        Task("upscale", "upscale", ("--factor=4", "--noise=0")),
        Task("denoise", "denoise", ("--noise=0.06",)),
        Task("missing", "inpaint", (), missing_fraction=0.7),
    ]


def list_secondary_tasks(shake_kernel: Path) -> list[Task]:
    """Returns tasks at other noise levels and strengths, which constrain the defaults' formulas."""
    return [
        Task("shake-clean", "deblur", (f"--kernel={shake_kernel}", "--noise=0.005")),
        Task("gaussian-noisy", "deblur", ("--gaussian=1.2", "--noise=0.05")),
        Task("upscale-2", "upscale", ("--factor=2", "--noise=0.005")),
        Task("upscale-noisy", "upscale", ("--factor=2", "--noise=0.05")),
        Task("missing-30", "inpaint", (), missing_fraction=0.3),
    ]


class DegradedSet:
    """Degrades `clean_paths` once into `directory`, and scores restorations of them."""

    def __init__(
        self, server: Server, task: Task, clean_paths: Sequence[Path], directory: Path
    ) -> None:
        self.task, self.clean_paths, self.directory = task, clean_paths, directory / task.name
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)
        for index, path in enumerate(clean_paths):
            flags = [*task.flags, f"--seed={index + 1}"]
            if task.missing_fraction:
                flags += [
                    f"--drop={task.missing_fraction}",
                    f"--mask-out={self.get_path(index, 'mask')}",
                ]
            server.run_client("degrade", path, "-o", self.get_path(index, "input"), *flags)

    def get_path(self, index: int, role: str) -> Path:
        return self.directory / f"{index}-{role}.png"

    def restore_image(self, server: Server, index: int, flags: Sequence[str] = ()) -> dict:
        if self.task.missing_fraction:
            flags = [*flags, f"--mask={self.get_path(index, 'mask')}"]
        paths = [self.get_path(index, "input"), "-o", self.get_path(index, "output")]
        return server.run_client(self.task.command, *paths, *self.task.flags, *flags, "--seed=1")

    def score_restorations(self, server: Server, flags: Sequence[str] = ()) -> Scores:
        """Returns the mean scores. LPIPS is 0 unless `server` has --lpips."""
        scores = []
        for index, path in enumerate(self.clean_paths):
            self.restore_image(server, index, flags)
            response = server.run_client("score", self.get_path(index, "output"), path)
            scores.append((response["psnr"], response.get("lpips", 0)))
        psnr, lpips = np.mean(scores, axis=0)
        return float(psnr), float(lpips)
