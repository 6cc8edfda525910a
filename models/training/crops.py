"""The clean training images: crops of photos and of rendered pages."""

import functools
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

# (scale, share of the samples). Downscaling also removes the source's compression artifacts.
SCALES = [(1.0, 0.27), (0.72, 0.27), (0.5, 0.28), (0.36, 0.18)]
FILTERS = [Image.BICUBIC, Image.LANCZOS, Image.LANCZOS, Image.HAMMING]
PAGE_SHARE = 0.045  # Rendered text and shapes.


@functools.cache
def render_text_page(seed: int) -> Image.Image:
    rng = random.Random(seed)
    fonts = sorted(Path(matplotlib.get_data_path(), "fonts/ttf").glob("DejaVuS*.ttf"))
    fonts = [font for font in fonts if "Display" not in font.name]
    paper, ink = (tuple(rng.randint(*span) for _ in range(3)) for span in [(205, 255), (0, 70)])
    if rng.random() < 0.25:
        paper, ink = ink, paper
    page = Image.new("RGB", (1024, 1024), paper)
    draw, y = ImageDraw.Draw(page), 0
    while y < page.height:
        size = rng.choice([18, 22, 28, 36, 48, 72])
        letters = rng.choices(
            "eeettaaooiinnsshhrrdlcumwfgypbvkTSAMEBRW0123456789.,-         ", k=140
        )
        draw.text((0, y), "".join(letters), ink, ImageFont.truetype(rng.choice(fonts), size))
        y += int(size * rng.uniform(1.1, 1.9))
        if rng.random() < 0.2:
            draw.line((0, y, page.width, y), ink, rng.randint(1, 5))
    for _ in range(rng.choice([0, 40])):  # The frames and buttons of a user interface.
        x, y, width, height = (8 * rng.randint(1, n) for n in (120, 120, 40, 16))
        fill = rng.choice([paper, paper, tuple(rng.randint(0, 255) for _ in range(3))])
        draw.rectangle((x, y, x + width - 1, y + height - 1), fill, ink, rng.choice([2, 4, 8]))
    return page.rotate(
        rng.choice([0, 0, rng.uniform(-20, 20)]), Image.BICUBIC, fillcolor=paper
    ).reduce(2)


@functools.cache
def render_shape_page(seed: int) -> Image.Image:
    """Overlapping coloured shapes with a power law of sizes: the dead leaves model."""
    rng = random.Random(seed)
    page = Image.new("RGB", (1536, 1536), "white")
    draw, min_radius = ImageDraw.Draw(page), rng.choice([3, 6, 12, 24])
    palette = [[rng.randint(0, 255) for _ in range(3)] for _ in range(rng.choice([4, 12, 100]))]
    for _ in range(180_000 // min_radius**2 + 300):
        x, y = rng.uniform(0, page.width), rng.uniform(0, page.height)
        radius = min(min_radius / (1 - rng.random()) ** 0.7, 300)
        shade = rng.uniform(0.5, 1.2)
        colour = tuple(min(255, round(shade * value)) for value in rng.choice(palette))
        box = (x - radius, y - radius * rng.random(), x + radius, y + radius)
        if rng.random() < 0.25:
            end = (x + rng.gauss(0, 6 * radius), y + rng.gauss(0, 6 * radius))
            draw.line([(x, y), end], colour, rng.randint(2, 8))
        else:
            rng.choice([draw.ellipse, draw.ellipse, draw.rectangle])(box, colour)
    return page.resize((448, 448), rng.choice([Image.BICUBIC, Image.HAMMING, Image.BILINEAR]))


class CropSampler:
    """Keeps all images in device memory, and draws augmented crops with no host work."""

    def __init__(self, paths: list[Path], side: int) -> None:
        def load_scales(path: Path) -> list[tuple[np.ndarray, float]]:
            image = Image.open(path).convert("RGB")
            weight = path.stat().st_size  # Detailed photos compress less, and teach more.
            sizes = [(round(image.width * s), round(image.height * s)) for s, _ in SCALES]
            return [
                (
                    np.asarray(image.resize(size, random.Random(weight + size[0]).choice(FILTERS))),
                    share * weight,
                )
                for size, (_, share) in zip(sizes, SCALES, strict=True)
                if min(size) >= side
            ]

        with ThreadPoolExecutor(12) as pool:
            items = [item for scales in pool.map(load_scales, paths) for item in scales]
            pages = list(pool.map(render_text_page, range(64)))
            pages += pool.map(render_shape_page, range(64))
        page_weight = PAGE_SHARE * sum(weight for _, weight in items) / len(pages)
        items += [(np.asarray(page), page_weight) for page in pages]
        flat = [image.reshape(-1, 3) for image, _ in items]
        self.pixels = torch.as_tensor(np.concatenate(flat))
        self.offsets = torch.tensor(np.cumsum([0, *map(len, flat)]))
        self.sizes = torch.tensor([image.shape[:2] for image, _ in items])
        cumulative = torch.tensor([weight for _, weight in items]).double().cumsum(0)
        self.cumulative = (cumulative / cumulative[-1]).float()
        self.side = side

    def sample_crops(self, count: int) -> Tensor:
        """Returns [count, 3, side, side] on -1..1, biased towards detailed crops."""
        first, second = self.sample_uniform_crops(2 * count).chunk(2)
        gain = second.diff().square().mean((1, 2, 3)) - first.diff().square().mean((1, 2, 3))
        is_second = (gain > 0) & (torch.rand(count) < 0.75)
        return torch.where(is_second.view(-1, 1, 1, 1), second, first).contiguous()

    def sample_uniform_crops(self, count: int) -> Tensor:
        side = self.side

        def draw(*shape: int) -> Tensor:
            return torch.rand(count, *shape)

        index = torch.searchsorted(self.cumulative, draw()).clamp_max(len(self.sizes) - 1)
        corner = (draw(2) * (self.sizes[index] - side + 0.99)).long()
        steps = torch.arange(side)
        axes = corner[:, :, None] + torch.where(draw(2, 1) < 0.5, steps, side - 1 - steps)
        rows = self.offsets[index, None] + axes[:, 0] * self.sizes[index, 1:]
        addresses = rows[:, :, None] + axes[:, 1, None, :]
        addresses = torch.where(draw(1, 1) < 0.5, addresses, addresses.mT)
        x = self.pixels[addresses].permute(0, 3, 1, 2).float() / 255
        x = torch.where(draw(1, 1, 1) < 0.1, x.flip(1), x)
        # Most sources are chroma-subsampled JPEGs, so they lack fine colour detail. Raising the
        # saturation adds some, and so does a tint that follows the brightness.
        grey = x.mean(1, keepdim=True)
        x = torch.where(draw(1, 1, 1) < 0.1, grey + (1 + 1.5 * draw(1, 1, 1)) * (x - grey), x)
        tint = (draw(3, 1, 1) - 0.5) * torch.sin(
            grey * (2 + 6 * draw(1, 1, 1)) + 6.3 * draw(3, 1, 1)
        )
        x = torch.where(draw(1, 1, 1) < 0.05, x + 0.5 * tint, x)
        # Cameras and editors sharpen.
        detail = grey - F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)
        x = (x + (4 * draw(1, 1, 1) - 3).clamp_min(0) * detail).clamp(0, 1)
        gain = 0.55 + 0.55 * draw(1, 1, 1) + 0.1 * draw(3, 1, 1)
        jittered = x * gain + (1 - gain).clamp_min(0) * draw(1, 1, 1)
        return 2 * torch.where(draw(1, 1, 1) < 0.5, x, jittered).clamp(0, 1) - 1
