"""Selects, resizes and re-encodes the training photos. The model card names their sources."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

ImageFile.MAXBLOCK = 1 << 24  # An optimized JPEG must fit in one block.
MIN_SIDE = 336


def is_sepia(path: Path) -> bool:
    image = Image.open(path)
    image.draft("RGB", (160, 100))
    pixels = np.asarray(image).reshape(-1, 3).astype(np.float32)
    red, _, blue = pixels.mean(0)
    return bool(np.linalg.eigvalsh(np.cov(pixels.T))[1] < 3 and red - blue > 40)


def has_impulse_noise(path: Path) -> bool:
    """About half of the JPEG photos were published with random pixels all over them."""
    grey = np.asarray(Image.open(path).convert("L").crop((0, 0, 512, 512)), np.int16)
    shifted = [grey[i : i + 510, j : j + 510] for i in range(3) for j in range(3)]
    center = shifted.pop(4)
    is_impulse = np.maximum(center - np.max(shifted, 0), np.min(shifted, 0) - center) > 30
    return bool(is_impulse.reshape(15, 34, 15, 34).any((1, 3)).mean() > 0.7)


def convert_photo(path: Path, output_directory: Path, max_side: int, quality: int) -> None:
    image = Image.open(path).convert("RGB")
    image.thumbnail((max_side, max_side), Image.LANCZOS, reducing_gap=None)
    if min(image.size) >= MIN_SIDE:
        image.save(
            output_directory / f"{path.stem}.jpg", quality=quality, subsampling=0, optimize=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jpeg", type=Path, required=True, help="Directory of JPEG photos")
    parser.add_argument("--png", type=Path, required=True, help="Directory of lossless photos")
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for source in sorted(options.png.glob("*.png")):
        convert_photo(source, options.output, 1280, 96)
    for source in sorted(options.jpeg.glob("*.jpg")):
        if Image.open(source).mode == "RGB" and not (is_sepia(source) or has_impulse_noise(source)):
            convert_photo(source, options.output, 720, 94)
