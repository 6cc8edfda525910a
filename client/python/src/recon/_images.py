"""Converts between the image types that a caller passes and the files that the server reads."""

import io
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from recon._errors import InvalidArgumentError
from recon._files import FilePath

Array: TypeAlias = NDArray[Any]
EncodedImage: TypeAlias = FilePath | bytes
ImageSource: TypeAlias = EncodedImage | PIL.Image.Image | Array

_ARRAY_MODES = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F"}


def _convert_to_array(image: PIL.Image.Image | Array) -> Array:
    if isinstance(image, PIL.Image.Image):
        if image.mode == "1":
            image = image.convert("L")
        elif image.mode not in _ARRAY_MODES or "transparency" in image.info:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    array = np.asarray(image)
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def encode_image(image: ImageSource) -> bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if not isinstance(image, PIL.Image.Image | np.ndarray):
        raise TypeError(
            f"expected a path, bytes, a PIL image or a NumPy array; got {type(image).__name__}"
        )
    array = _convert_to_array(image)
    # The server ignores a leading axis of size 1, and would read such an array as greyscale.
    if not (array.ndim == 2 or (array.ndim == 3 and len(array) > 1 and array.shape[2] <= 4)):
        raise InvalidArgumentError(
            f"the array has shape {array.shape}; (H, W), or (H, W, C) with H above 1 and C up to "
            "4, is accepted"
        )
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def decode_as_source_type(
    npy_file: bytes, source: PIL.Image.Image | Array
) -> PIL.Image.Image | Array:
    """Returns the float32 array in `npy_file` with the class, dtype and scale of `source`."""
    sample = _convert_to_array(
        source.crop((0, 0, 1, 1)) if isinstance(source, PIL.Image.Image) else source[:1, :1]
    )
    values = np.load(io.BytesIO(npy_file))
    if sample.dtype.kind == "u":
        max_value = np.iinfo(sample.dtype).max
        values *= max_value
        values.clip(0, max_value, out=values)
    if sample.dtype.kind != "f":
        values.round(out=values)
    array: Array = values.astype(sample.dtype, copy=False)
    if not isinstance(source, PIL.Image.Image):
        return np.atleast_3d(array) if source.ndim == 3 else array
    image = PIL.Image.fromarray(array)
    if "icc_profile" in source.info and source.mode != "CMYK":
        image.info["icc_profile"] = source.info["icc_profile"]
    return image
