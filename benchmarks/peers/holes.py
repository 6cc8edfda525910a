"""Compares inpainting with OpenCV's shift-map and FSR, and scores the detection of damage."""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import skimage
from service import Server, save_tiled_photo

SAMPLE_NAMES = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")
SCORED_MARGIN = 16  # Around the hole, in pixels.
MIN_VISIBLE_CHANGE = 20  # Of a damaged pixel, on 0..255.
Fill = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Takes a BGR image and a boolean mask.
Case = tuple[np.ndarray, np.ndarray]


def fill_with_recon(
    server: Server, directory: Path, image: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    paths = [directory / name for name in ("input.png", "mask.png", "output.png")]
    cv2.imwrite(paths[0], image)
    cv2.imwrite(paths[1], mask * np.uint8(255))
    server.run_client("inpaint", paths[0], "--mask", paths[1], "-o", paths[2], "--seed=1")
    return cv2.imread(paths[2])


def fill_with_opencv(algorithm: int, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    is_lab = algorithm == cv2.xphoto.INPAINT_SHIFTMAP  # Its documentation recommends CIELAB.
    source = cv2.cvtColor(image, cv2.COLOR_BGR2Lab) if is_lab else image.copy()
    output = np.zeros_like(source)
    cv2.xphoto.inpaint(source, ~mask * np.uint8(255), output, algorithm)
    output = cv2.cvtColor(output, cv2.COLOR_Lab2BGR) if is_lab else output
    return np.where(mask[..., None], output, image)


def compare_fills(
    title: str, cases: list[Case], fills: dict[str, Fill], server: Server, directory: Path
) -> None:
    print(f"{title}, {len(cases)} cases")
    for name, fill in fills.items():
        rows = []
        for image, mask in cases:
            start = time.perf_counter()
            output = fill(image * ~mask[..., None], mask)
            seconds = time.perf_counter() - start
            x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
            window = np.s_[
                max(y - SCORED_MARGIN, 0) : y + height + SCORED_MARGIN,
                max(x - SCORED_MARGIN, 0) : x + width + SCORED_MARGIN,
            ]
            cv2.imwrite(directory / "a.png", output[window])
            cv2.imwrite(directory / "b.png", image[window])
            scores = server.run_client("score", directory / "a.png", directory / "b.png")
            rows.append((scores["psnr"], scores["lpips"], seconds))
        psnr, lpips, seconds = np.mean(rows, axis=0)
        print(f"  {name:<10} {psnr:.2f} dB, LPIPS {lpips:.4f}, {seconds:.2f} s", flush=True)


def make_wide_cases(images: list[np.ndarray], random: np.random.Generator) -> list[Case]:
    cases = []
    for image in images:
        for side in (64, 96, 128):
            y, x = (random.integers(32, size - side - 32) for size in image.shape[:2])
            mask = np.zeros(image.shape[:2], bool)
            mask[y : y + side, x : x + side] = True
            cases.append((image, mask))
    return cases


def make_narrow_masks() -> dict[str, np.ndarray]:
    box, scratches = np.zeros((2, 64, 64), np.uint8)
    box[20:44, 20:44] = 1
    for start, end, width in [
        ((2, 9), (60, 30), 2),
        ((14, 60), (40, 3), 3),
        ((5, 44), (62, 52), 1),
    ]:
        cv2.line(scratches, start, end, 1, width)
    return {"A 24-pixel box": box > 0, "Scratches": scratches > 0}


def draw_damage(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws six specks, a hair and a scratch per 52,000 pixels, of which 70% are bright."""
    height, width = image.shape[:2]
    damaged = image.astype(np.float32)
    for index in range(round(height * width / 6500)):
        layer = np.zeros((height, width), np.uint8)
        start = random.uniform(0, 1, 2) * (width, height)
        if index % 8 >= 2:
            ellipse = (tuple(start), tuple(random.uniform(2, 7, 2)), random.uniform(0, 180))
            cv2.ellipse(layer, ellipse, 255, cv2.FILLED, cv2.LINE_AA)
        else:
            length_range, curvature = ((15, 40), 0.08) if index % 8 else ((30, 120), 0.007)
            turns = random.normal(
                random.normal(0, curvature), curvature, random.integers(*length_range)
            )
            angles = random.uniform(0, 2 * np.pi) + np.cumsum(turns)
            points = start + np.cumsum(3 * np.stack([np.cos(angles), np.sin(angles)], 1), 0)
            thickness = int(random.integers(1, 3))
            cv2.polylines(
                layer, [(16 * points).astype(np.int32)], False, 255, thickness, cv2.LINE_AA, 4
            )
        value = random.uniform(225, 255) if random.random() < 0.7 else random.uniform(0, 30)
        damaged += layer[..., None] / 255 * random.uniform(0.7, 1) * (value - damaged)
    return damaged.round().astype(np.uint8)


def score_detection(images: list[np.ndarray], server: Server, directory: Path) -> None:
    def detect(image: np.ndarray) -> np.ndarray:
        cv2.imwrite(directory / "a.png", image)
        flags = ["-o", directory / "b.png", "--mask-out", directory / "mask.png"]
        server.run_client("inpaint", directory / "a.png", "--detect", *flags)
        return cv2.imread(directory / "mask.png", cv2.IMREAD_GRAYSCALE) > 0

    rows = []
    for seed, image in enumerate(images):
        damaged = draw_damage(image, np.random.default_rng(seed))
        is_damaged = cv2.absdiff(damaged, image).max(2) >= MIN_VISIBLE_CHANGE
        is_distant = cv2.dilate(is_damaged.astype(np.uint8), np.ones((7, 7))) == 0
        marked = detect(damaged)
        rows.append((marked[is_damaged].mean(), marked[is_distant].mean(), detect(image).mean()))
    print("Detection, percent of pixels marked")
    for name, values in zip(
        ("damaged", "undamaged", "clean photo"), 100 * np.transpose(rows), strict=True
    ):
        print(f"  {name:<12} mean {values.mean():.3f}: {np.round(values, 2)}", flush=True)


def time_large_photo(server: Server, directory: Path) -> None:
    path = save_tiled_photo((3000, 4000), directory / "large.jpg")
    for flag in ("--box=1500,1200,600,600", "--box=1500,1200,100,100", "--detect"):
        start = time.perf_counter()
        server.run_client("inpaint", path, flag, "-o", directory / "output.jpg")
        print(f"12 megapixels, {flag}: {time.perf_counter() - start:.2f} s", flush=True)


def main() -> None:
    stages = ("wide", "narrow", "detect", "time")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="*", help="clean photos, besides the samples")
    parser.add_argument("--baseline", type=Path, help="the bin directory of a build to compare")
    parser.add_argument("--only", nargs="+", choices=stages, default=stages)
    args = parser.parse_args()
    images = [getattr(skimage.data, name)()[..., ::-1].copy() for name in SAMPLE_NAMES]
    images += [cv2.imread(path) for path in args.images]
    random = np.random.default_rng(0)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Server(flags=["--lpips"]))
        fills: dict[str, Fill] = {"recon": partial(fill_with_recon, server, directory)}
        if "narrow" in args.only:
            fsr = partial(fill_with_opencv, cv2.xphoto.INPAINT_FSR_FAST)
            crops = [image[y : y + 64, y : y + 64] for image in images for y in (40, 130, 220)]
            for title, mask in make_narrow_masks().items():
                cases = [(crop, mask) for crop in crops]
                compare_fills(title, cases, fills | {"FSR": fsr}, server, directory)
        if "detect" in args.only:
            score_detection(images, server, directory)
        if "time" in args.only:
            time_large_photo(server, directory)
        if "wide" in args.only:
            if args.baseline:
                baseline = stack.enter_context(Server("general", bin_directory=args.baseline))
                fills["baseline"] = partial(fill_with_recon, baseline, directory)
            fills["shift-map"] = partial(fill_with_opencv, cv2.xphoto.INPAINT_SHIFTMAP)
            compare_fills("Wide holes", make_wide_cases(images, random), fills, server, directory)


if __name__ == "__main__":
    main()
