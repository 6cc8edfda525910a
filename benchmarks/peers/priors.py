"""Compares the default prior with `general`, and a whole deblur with deepinv's DPIR.

It prints scores on each directory of photos, and then end-to-end times through the CLI.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import deepinv
import numpy as np
import timing
import torch
from service import Server, save_tiled_photo
from tasks import DegradedSet, Task, list_tasks
from timing import TimedCall

# Height and width. The baseline's time at the last size is extrapolated from the one before.
SIZES = [(256, 256), (1000, 1000), (3000, 4000)]


def compare_scores(server: Server, baseline: Server, images: DegradedSet) -> None:
    scores = {
        "general": images.score_restorations(baseline),
        "photo": images.score_restorations(server),
        "photo, best": images.score_restorations(server, ["--quality=best"]),
    }
    columns = (f"{name} {psnr:.2f} / {lpips:.3f}" for name, (psnr, lpips) in scores.items())
    print(f"  {images.task.name:<10}" + "   ".join(columns), flush=True)


def compare_times(server: Server, baseline: Server, task: Task, directory: Path) -> None:
    seconds_per_pixel = 0.0
    for size in SIZES:
        images = DegradedSet(server, task, [save_tiled_photo(size, directory / "a.png")], directory)
        jobs = [TimedCall(partial(images.restore_image, each, 0)) for each in (server, baseline)]
        round_count = 3 if size == SIZES[0] else 1
        seconds = min(jobs[0].measure_seconds() for _ in range(round_count))
        if size != SIZES[-1]:
            baseline_seconds = min(jobs[1].measure_seconds() for _ in range(round_count))
            seconds_per_pixel = baseline_seconds / (size[0] * size[1])
        baseline_seconds = seconds_per_pixel * size[0] * size[1]
        print(
            f"  {task.name:<10}{size[1]}x{size[0]}: {seconds:.2f} s "
            f"against {baseline_seconds:.2f} s, {baseline_seconds / seconds:.1f}x",
            flush=True,
        )


def compare_with_dpir(server: Server, task: Task, kernel_path: Path, directory: Path) -> None:
    kernel = torch.from_numpy(np.loadtxt(kernel_path, np.float32, delimiter=","))[None, None]
    # Speed does not depend on the weights' values.
    dpir = deepinv.optim.DPIR(0.025, deepinv.models.DRUNet(pretrained=None).eval())
    for side in (256, 384):
        path = save_tiled_photo((side, side), directory / "a.png")
        images = DegradedSet(server, task, [path], directory)
        physics = deepinv.physics.BlurFFT((3, side, side), kernel)
        jobs = [
            TimedCall(partial(images.restore_image, server, 0)),
            TimedCall(partial(torch.no_grad()(dpir), torch.rand(1, 3, side, side), physics)),
        ]
        seconds, dpir_seconds = (min(job.measure_seconds() for _ in range(2)) for job in jobs)
        print(
            f"  {side}x{side}: {seconds:.2f} s against {dpir_seconds:.2f} s, "
            f"{dpir_seconds / seconds:.1f}x",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shake_kernel", type=Path, help="a camera-shake kernel, as CSV")
    parser.add_argument("image_directories", type=Path, nargs="*", help="of clean PNGs")
    parser.add_argument(
        "--baseline",
        type=Path,
        default=timing.BIN_DIRECTORY,
        help="the directory of the programs that run `general`",
    )
    parser.add_argument("--no-times", action="store_true")
    args = parser.parse_args()
    tasks = list_tasks(args.shake_kernel)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for image_directory in args.image_directories:
            print(image_directory.name)
            with (
                Server(flags=["--lpips"]) as server,
                Server("general", ["--lpips"], args.baseline) as baseline,
            ):
                for task in tasks:
                    paths = sorted(image_directory.glob("*.png"))
                    compare_scores(server, baseline, DegradedSet(server, task, paths, directory))
        if args.no_times:
            return
        with Server() as server, Server("general", [], args.baseline) as baseline:
            print("photo against general")
            for task in tasks:
                if task.name in ("shake", "upscale", "denoise"):
                    compare_times(server, baseline, task, directory)
            print(f"  peak memory: {server.get_peak_memory_gb():.2f} GB")
            print("photo against DPIR with DRUNet")
            compare_with_dpir(server, tasks[0], args.shake_kernel, directory)


if __name__ == "__main__":
    main()
