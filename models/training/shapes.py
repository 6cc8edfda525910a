"""Renders random masks, textures and blur kernels."""

import math
import random

import numpy as np
from PIL import Image, ImageDraw


def render_hole_mask(seed: int, side: int) -> np.ndarray:
    """True where a pixel is known. Boxes, ellipses and strokes cover 12% to 55% of the crop."""
    rng = random.Random(seed)
    mask = Image.new("1", (side, side), 1)
    draw, coverage = ImageDraw.Draw(mask), rng.uniform(0.12, 0.5)
    size = math.exp(rng.uniform(math.log(0.06), math.log(0.4))) * side
    stroke_share = rng.choice([0, 0.5, 1])
    while 1 - np.mean(mask) < coverage:
        x, y = rng.uniform(0, side), rng.uniform(0, side)
        if rng.random() < stroke_share:
            points = [(x, y)]
            for _ in range(rng.randint(1, 3)):
                points.append((x := rng.gauss(x, side / 4), y := rng.gauss(y, side / 4)))
            draw.line(points, 0, max(1, round(size * rng.uniform(0.1, 0.4))), joint="curve")
        else:
            width, height = (size * rng.uniform(0.3, 0.7) for _ in range(2))
            rng.choice([draw.rectangle, draw.ellipse])(
                (x - width, y - height, x + width, y + height), 0
            )
    return np.asarray(mask.convert("L")) > 0


def render_fibre_texture(seed: int, side: int) -> np.ndarray:
    """Overlapping strokes, as in fur, felt or wood. The mean is 0 and the variance is 1."""
    rng = random.Random(seed)
    size = 2 * side
    image = Image.new("L", (size, size), 128)
    draw, width = ImageDraw.Draw(image), rng.choice([2, 2, 3, 3, 4, 6])
    length = width * math.exp(rng.uniform(0.3, 2.5))
    direction, spread, bend = rng.uniform(0, 7), rng.choice([0.1, 0.3, 0.6, 3]), rng.gauss(0, 0.005)
    for _ in range(int(rng.uniform(0.4, 2) * size**2 / (width * length))):
        x, y = rng.uniform(0, size), rng.uniform(0, size)
        angle = rng.gauss(direction + bend * (x + y), spread)
        dx, dy = (length * rng.uniform(0.3, 0.7) * f(angle) for f in (math.cos, math.sin))
        draw.line((x - dx, y - dy, x + dx, y + dy), rng.randint(0, 255), width)
    texture = np.asarray(image.resize((side, side), Image.BILINEAR), np.float32)
    return (texture - texture.mean()) / texture.std()


def render_shake(rng: np.random.Generator, side: int) -> np.ndarray:
    """A smooth path whose speed varies, or sometimes a straight line."""
    times = np.linspace(0, 1, 400)
    harmonics = np.arange(1, 8)
    amplitudes = rng.normal(size=(2, 7)) / harmonics ** rng.uniform(0.7, 2)
    path = amplitudes @ np.cos(np.pi * harmonics[:, None] * times)
    if rng.random() < 0.2:
        path = amplitudes[:, :1] * times
    path -= path.mean(1, keepdims=True)
    path *= rng.uniform(0.25, 1) * (side / 2 - 1.5) / np.abs(path).max()
    offsets = np.arange(side) - side // 2
    rows, columns = np.exp(-((offsets - path[..., None]) ** 2) / (2 * rng.uniform(0.3, 0.7) ** 2))
    return rows.T @ columns


def render_blur_kernel(seed: int, side: int) -> np.ndarray:
    """Returns [side, side] with sum 1: camera shake, a Gaussian or a disc. `side` is odd."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side)) - side // 2
    kind = rng.random()
    if kind < 0.55:
        kernel = render_shake(rng, side)
    elif kind < 0.88:
        std, aspect = rng.uniform(0.6, 3.3), rng.choice([1, 1, rng.uniform(0.7, 1.4)])
        kernel = np.exp(-((y * aspect) ** 2 + (x / aspect) ** 2) / (2 * std**2))
    else:
        kernel = (rng.uniform(1.5, 7) - np.hypot(y, x)).clip(0, 1)
    return kernel / kernel.sum()
