"""Builds the request of a restoration from the options that all tasks share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

import numpy as np
import PIL.Image

from recon._calls import ProgressCallback, ReconstructCall, Restored
from recon._errors import InvalidArgumentError
from recon._files import FilePath, check_output, write_atomically
from recon._images import ImageSource, decode_as_source_type, encode_image
from recon.v1 import reconstructor_pb2 as api

Value = TypeVar("Value")
Box: TypeAlias = Sequence[int]  # x, y, width, height

_FORMATS = {
    "png": api.FORMAT_PNG,
    "jpg": api.FORMAT_JPEG,
    "jpeg": api.FORMAT_JPEG,
    "webp": api.FORMAT_WEBP,
    "tif": api.FORMAT_TIFF,
    "tiff": api.FORMAT_TIFF,
    "npy": api.FORMAT_NPY,
}
_QUALITIES = {"fast": api.QUALITY_FAST, "balanced": api.QUALITY_BALANCED, "best": api.QUALITY_BEST}


class Options(TypedDict, total=False):
    """docs/python.md describes these."""

    output: FilePath | None
    format: str | None
    jpeg_quality: int | None
    strip_metadata: bool
    noise: float | None
    quality: Literal["fast", "balanced", "best"]
    region: Box | None
    solver: api.Solver | Mapping[str, Any] | None
    seed: int | None
    on_progress: ProgressCallback | None
    preview_every: int
    headers: Mapping[str, str]


def build_box(box: Box) -> api.Box:
    if len(box) != 4:
        raise InvalidArgumentError(f"a box is {box!r}; (x, y, width, height) is required")
    return api.Box(x=box[0], y=box[1], width=box[2], height=box[3])


def _look_up(name: str, key: str, values: Mapping[str, Value]) -> Value:
    if key not in values:
        raise InvalidArgumentError(f"{name} is {key!r}; one of {', '.join(values)} is accepted")
    return values[key]


def _select_format(image: ImageSource, options: Options) -> api.Format:
    name, output = options.get("format"), options.get("output")
    if isinstance(image, PIL.Image.Image | np.ndarray):
        if name or output:
            raise InvalidArgumentError(
                "output and format require a path or bytes as the image; save the returned image"
            )
        return api.FORMAT_NPY
    if not name and output:
        return _look_up("the extension of output", Path(output).suffix[1:].lower(), _FORMATS)
    return _look_up("format", (name or "png").lower(), _FORMATS)


class Job:
    """Reads the input and checks the output paths on construction, so that no result is lost."""

    def __init__(
        self,
        image: ImageSource,
        degradation: api.Degradation,
        options: Options,
        *,
        second_input: object = None,
        mask_output: FilePath | None = None,
    ) -> None:
        if unknown_names := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument: {', '.join(sorted(unknown_names))}")
        if (noise := options.get("noise")) is not None:
            degradation.noise = noise
        region = options.get("region")
        request = api.ReconstructRequest(
            image=api.Image(file=encode_image(image)),
            degradation=degradation,
            solver=options.get("solver"),
            seed=options.get("seed"),
            preview_every=options.get("preview_every"),
            format=_select_format(image, options),
            quality=_look_up("quality", options.get("quality", "balanced"), _QUALITIES),
            region=None if region is None else build_box(region),
            jpeg_quality=options.get("jpeg_quality"),
            strip_metadata=options.get("strip_metadata", False),
            return_mask=bool(mask_output),
        )
        self.call = ReconstructCall(request, options.get("on_progress"), options.get("headers", {}))
        self._image, self._output, self._mask_output = image, options.get("output"), mask_output
        outputs = [Path(path) for path in (self._output, mask_output) if path]
        for path in outputs:
            check_output(path, [image, second_input])
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise InvalidArgumentError("output and mask_output are the same file")

    def finish(self, restored: Restored[bytes]) -> Restored[Any]:
        """Writes the output files, and returns an image of the input's kind."""
        if self._output:
            write_atomically(Path(self._output), restored.image)
        if self._mask_output:
            write_atomically(Path(self._mask_output), b"".join(self.call.mask_parts))
        if isinstance(self._image, PIL.Image.Image | np.ndarray):
            return Restored(decode_as_source_type(restored.image, self._image), restored.result)
        return restored
