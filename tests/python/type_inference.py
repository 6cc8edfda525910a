"""The types that a caller of the package sees. ./dev lint checks this file, and nothing runs it."""

from typing import Any, assert_type

import numpy as np
import PIL.Image
from numpy.typing import NDArray

import recon


async def check_types(
    client: recon.Client, async_client: recon.AsyncClient, photo: PIL.Image.Image
) -> None:
    assert_type(client.deblur("a.png", gaussian=1).image, bytes)
    assert_type(client.upscale(photo, 2, seed=1).image, PIL.Image.Image)
    assert_type(client.denoise(np.zeros((8, 8))).image, NDArray[Any])
    assert_type(await async_client.inpaint(b"", detect=True), recon.Restored[bytes])
    client.denoise(photo, quality="high")  # type: ignore[call-overload]
