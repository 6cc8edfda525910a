"""Scores the defaults on really damaged photos that have a reference, beside OpenCV.

The data directory has noise_pairs/ (NN_noisy.jpg, NN_clean.jpg; from PolyU) and shake_pairs/
(imI_kernelK.png, imI_sharp.png, kernelK.png; from Levin et al. 2009).
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import skimage
import timing
from service import Server, save_tiled_photo

BORDER = 15  # In pixels. It is not scored after deblurring.
ROTATED_KERNELS = ("kernel1", "kernel2", "kernel3")


def read_image(path: Path) -> np.ndarray:
    return skimage.img_as_float32(skimage.io.imread(path))


def compute_psnr(image: np.ndarray, reference: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean((image - reference) ** 2)))


def compute_aligned_psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """A blind result is known only up to a translation, so this takes the best quarter pixel."""
    inner = reference[BORDER:-BORDER, BORDER:-BORDER]
    min_error = np.inf
    for offset in np.ndindex(4, 4):
        shifted = skimage.transform.warp(
            image, skimage.transform.AffineTransform(translation=np.divide(offset, 4)), order=3
        )
        min_error = min(min_error, cv2.matchTemplate(shifted, inner, cv2.TM_SQDIFF).min())
    return float(-10 * np.log10(min_error / inner.size))


def print_row(name: str, values: list[float]) -> None:
    columns = " ".join(f"{value:.1f}" for value in values)
    print(f"  {name:<18} mean {np.mean(values):.2f}, min {min(values):.2f}: {columns}", flush=True)


def apply_non_local_means(image: np.ndarray) -> np.ndarray:
    return cv2.fastNlMeansDenoisingColored(skimage.img_as_ubyte(image), None, 5, 5)


def score_denoising(server: Server, data: Path, directory: Path) -> None:
    gains: dict[str, list[float]] = {"JPEG": [], "PNG": [], "non-local means": []}
    for path in sorted(data.glob("noise_pairs/*_noisy.jpg")):
        noisy, clean = read_image(path), read_image(Path(str(path).replace("_noisy", "_clean")))
        skimage.io.imsave(directory / "a.png", skimage.img_as_ubyte(noisy), check_contrast=False)
        outputs = []
        for source in (path, directory / "a.png"):
            server.run_client("denoise", source, "-o", directory / "b.png")
            outputs.append(read_image(directory / "b.png"))
        outputs.append(apply_non_local_means(noisy) / 255)
        for values, output in zip(gains.values(), outputs, strict=True):
            values.append(compute_psnr(output, clean) - compute_psnr(noisy, clean))
    print("PSNR gain of denoising")
    for name, values in gains.items():
        print_row(name, values)


def score_deblurring(server: Server, data: Path, directory: Path) -> None:
    scores: dict[str, list[float]] = {"input": [], "estimated kernel": [], "measured kernel": []}
    for path in sorted(data.glob("shake_pairs/im*_kernel*.png")):
        scene, kernel_name = path.stem.split("_")
        kernel = read_image(path.with_stem(kernel_name))
        np.savetxt(directory / "kernel", np.rot90(kernel, 2 * (kernel_name in ROTATED_KERNELS)))
        outputs = [read_image(path)]
        for flags in ([], ["--kernel", directory / "kernel"]):
            server.run_client("deblur", path, "-o", directory / "b.png", *flags)
            outputs.append(read_image(directory / "b.png"))
        sharp = read_image(path.with_stem(f"{scene}_sharp"))
        for values, output in zip(scores.values(), outputs, strict=True):
            values.append(compute_aligned_psnr(output, sharp))
    print("PSNR of deblurring")
    for name, values in scores.items():
        print_row(name, values)
    print_row("gain", list(np.subtract(scores["estimated kernel"], scores["input"])))


def time_denoising(server: Server, _data: Path, directory: Path) -> None:
    """Both read a PNG file and write one."""
    path, output = save_tiled_photo((3000, 4000), directory / "a.png"), directory / "b.png"
    calls = {
        "recon": lambda: server.run_client("denoise", path, "-o", output),
        "non-local means": lambda: cv2.imwrite(output, apply_non_local_means(cv2.imread(path))),
    }
    seconds = timing.measure_medians(
        {name: timing.TimedCall(call) for name, call in calls.items()}, round_count=3
    )
    print("12 megapixels:", ", ".join(f"{name} {value:.1f} s" for name, value in seconds.items()))


def main() -> None:
    stages = {"denoise": score_denoising, "deblur": score_deblurring, "time": time_denoising}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--model", default="photo")
    parser.add_argument("--only", nargs="+", choices=stages, default=stages)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Server(args.model) as server:
        for stage in args.only:
            stages[stage](server, args.data_directory, Path(directory))


if __name__ == "__main__":
    main()
