"""End-to-end benchmarks of recon and recon-server: start-up, job latency, memory and quality."""

import json
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import skimage
import timing

KERNEL_PATH = Path(__file__).resolve().parents[2] / "scripts/demo/shake.txt"
SHAKE_FLAGS = ["--kernel", str(KERNEL_PATH), "--noise", "0.025"]


class Server(timing.Subprocess):
    def __init__(
        self,
        model: str = "photo",
        flags: Sequence[str] = (),
        bin_directory: Path = timing.BIN_DIRECTORY,
        address: str = "127.0.0.1:0",
    ) -> None:
        start = time.perf_counter()
        listen = [f"--listen={address}", "--metrics-listen=127.0.0.1:0", "--device=cpu"]
        self.bin_directory = bin_directory
        program = str(bin_directory / "recon-server")
        super().__init__([program, *listen, f"--model={model}", "--log-level=warning", *flags])
        words = self.read_line().split()
        self.address, self.metrics_url = words[2], words[-1]
        self.ready_seconds = time.perf_counter() - start

    def run_client(self, *arguments: object) -> dict:
        command = [self.bin_directory / "recon", *arguments, "--server", self.address, "--json"]
        return json.loads(subprocess.check_output([str(argument) for argument in command]))


def save_sample_image(name: str, side: int, path: Path) -> None:
    image = getattr(skimage.data, name)()
    square = image[: min(image.shape[:2]), : min(image.shape[:2])]
    skimage.io.imsave(path, skimage.img_as_ubyte(skimage.transform.resize(square, (side, side))))


def save_tiled_photo(size: tuple[int, int], path: Path) -> Path:
    """Tiles a sample photo, because upscaling would blur it."""
    photo = skimage.data.coffee()
    padding = [(0, max(side - extent, 0)) for side, extent in zip(size, photo.shape, strict=False)]
    skimage.io.imsave(path, np.pad(photo, [*padding, (0, 0)], "symmetric")[: size[0], : size[1]])
    return path


class DeblurJob:
    """Times a deblur job from the client's start to its exit, with a preview at every step."""

    def __init__(
        self, server: Server, directory: Path, side: int, mode: str, per_step: bool
    ) -> None:
        self.server, self.per_step = server, per_step
        self.get_peak_memory_gb = server.get_peak_memory_gb
        clean, blurred = directory / "clean.png", directory / "blurred.png"
        save_sample_image("astronaut", side, clean)
        server.run_client("degrade", clean, "-o", blurred, *SHAKE_FLAGS, "--seed=1")
        self.job = [
            "deblur",
            blurred,
            "-o",
            directory / "out.png",
            *SHAKE_FLAGS,
            "--previews",
            directory,
        ]
        if mode == "gradient":
            self.job += ["--solver=dps", "--steps=6"]

    def measure_seconds(self) -> float:
        start = time.perf_counter()
        self.steps = self.server.run_client(*self.job)["total_steps"]
        return (time.perf_counter() - start) / (self.steps if self.per_step else 1)


def report_psnr_by_precision(directory: Path) -> None:
    clean, degraded, output, mask = (directory / f"{name}.png" for name in ("a", "b", "c", "mask"))
    box = ["--box=50,50,24,24"]
    tasks = {
        "shake": (SHAKE_FLAGS, ["deblur", *SHAKE_FLAGS]),
        "shake, DPS": (SHAKE_FLAGS, ["deblur", *SHAKE_FLAGS, "--solver=dps", "--steps=10"]),
        "70% missing": (["--drop=0.7", "--mask-out", str(mask)], ["inpaint", "--mask", str(mask)]),
        "a hole": (box, ["inpaint", *box]),
    }
    with Server() as default_server, Server(flags=["--precision=fp32"]) as fp32_server:
        print(f"  mean PSNR, {default_server.run_client('info')['precision']} and fp32")
        for task, (degrade_flags, restore_command) in tasks.items():
            scores: dict[Server, list[float]] = {default_server: [], fp32_server: []}
            for image_name in ("astronaut", "chelsea", "coffee", "rocket"):
                save_sample_image(image_name, 128, clean)
                default_server.run_client(
                    "degrade", clean, "-o", degraded, *degrade_flags, "--seed=1"
                )
                for server, psnr_values in scores.items():
                    server.run_client(*restore_command, degraded, "-o", output, "--seed=2")
                    psnr_values.append(server.run_client("score", output, clean)["psnr"])
            means = " ".join(
                f"{statistics.mean(psnr_values):7.3f}" for psnr_values in scores.values()
            )
            print(f"    {task:<12}{means} dB", flush=True)


def report_service_benchmarks(directory: Path) -> None:
    print("\nphoto, as a service")
    startup_seconds = []
    for _ in range(5):
        with Server() as server:
            startup_seconds.append(server.ready_seconds)
    print(f"  ready after {statistics.median(startup_seconds):.2f} s")

    # The network's input is padded by the kernel's support beyond the image bounds.
    padded_side = 256 + max(np.loadtxt(KERNEL_PATH).shape) - 1
    with Server() as server, timing.start_unet("photo", padded_side, "forward") as network:
        job = DeblurJob(server, directory, 256, "forward", per_step=False)
        seconds = timing.measure_medians({"job": job, "network": network}, round_count=7)
    overhead_fraction = 1 - job.steps * seconds["network"] / seconds["job"]
    print(
        f"  a default 256x256 deblur takes {seconds['job']:.2f} s, "
        f"{overhead_fraction:.1%} outside the network"
    )

    with (
        timing.start_unet("photo", 256, "forward") as small,
        timing.start_unet("photo", 500, "forward") as large,
    ):
        seconds = timing.measure_medians({"small": small, "large": large}, round_count=5)
    ratio = seconds["large"] / seconds["small"] * (256 / 500) ** 2
    print(f"  500x500 takes {seconds['large']:.2f} s, {ratio:.2f}x the per-pixel time of 256x256")
    report_psnr_by_precision(directory)
