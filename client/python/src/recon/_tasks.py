"""The arguments of each task. Both clients make their methods from these functions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from recon._calls import UnaryCall
from recon._errors import InvalidArgumentError
from recon._files import FilePath
from recon._images import ImageSource, encode_image
from recon._job import Box, Job, Options, build_box
from recon.v1 import reconstructor_pb2 as api


def _check_exclusive(**arguments: object) -> None:
    names = [name for name, value in arguments.items() if value is not None and value is not False]
    if len(names) > 1:
        raise InvalidArgumentError(f"{' and '.join(names)} cannot be combined")


def deblur(
    image: ImageSource,
    *,
    gaussian: float | None = None,
    motion: tuple[float, float] | None = None,
    defocus: float | None = None,
    kernel: ImageSource | None = None,
    blur: api.Blur | None = None,
    **options: Unpack[Options],
) -> Job:
    """Removes a blur, which is estimated unless one argument specifies it.

    `gaussian` is a standard deviation, `defocus` a radius, and `motion` a length and an angle in
    degrees. `blur` takes the `estimated_blur` of an earlier result.
    """
    _check_exclusive(gaussian=gaussian, motion=motion, defocus=defocus, kernel=kernel, blur=blur)
    blur = blur or api.Blur(
        gaussian_std=gaussian,
        motion=None if motion is None else api.Motion(length=motion[0], angle=motion[1]),
        defocus_radius=defocus,
        kernel_file=None if kernel is None else encode_image(kernel),
    )
    return Job(image, api.Degradation(blur=blur), options, second_input=kernel)


def denoise(
    image: ImageSource, *, strength: float | None = None, **options: Unpack[Options]
) -> Job:
    """Removes noise. `strength` is from 0 to 4, and defaults to 1."""
    job = Job(image, api.Degradation(noise_only=api.NoiseOnly()), options)
    if strength is not None:
        job.call.request.solver.strength = strength
    return job


def upscale(
    image: ImageSource, factor: int, *, area: bool = False, **options: Unpack[Options]
) -> Job:
    """Upscales by a `factor` from 2 to 8. With `area`, each input pixel is a block's mean."""
    return Job(image, api.Degradation(downscale=api.Downscale(factor=factor, area=area)), options)


def inpaint(
    image: ImageSource,
    mask: ImageSource | None = None,
    *,
    boxes: Sequence[Box] | None = None,
    detect: bool = False,
    mask_from_alpha: bool = False,
    invert_mask: bool = False,
    dilate: int = 0,
    mask_output: FilePath | None = None,
    **options: Unpack[Options],
) -> Job:
    """Fills the pixels that one of `mask`, `boxes`, `detect` and `mask_from_alpha` marks.

    `detect` finds dust and scratches. `mask_output` receives the mask that was used, as a PNG.
    """
    _check_exclusive(mask=mask, boxes=boxes, detect=detect, mask_from_alpha=mask_from_alpha)
    message = api.Mask(
        image=None if mask is None else api.Image(file=encode_image(mask)),
        boxes=None if boxes is None else api.Boxes(boxes=map(build_box, boxes)),
        detect=api.Detect() if detect else None,
        transparent=api.Transparent() if mask_from_alpha else None,
        invert=invert_mask,
        dilate=dilate,
    )
    degradation = api.Degradation(mask=message)
    return Job(image, degradation, options, second_input=mask, mask_output=mask_output)


def build_score_call(image: ImageSource, reference: ImageSource) -> UnaryCall[api.ScoreResponse]:
    request = api.ScoreRequest(
        image=api.Image(file=encode_image(image)), reference=api.Image(file=encode_image(reference))
    )
    return UnaryCall("Score", request, api.ScoreResponse)


def build_info_call() -> UnaryCall[api.GetServerInfoResponse]:
    return UnaryCall("GetServerInfo", api.GetServerInfoRequest(), api.GetServerInfoResponse)


def copy_documentation(task: Callable[..., Job], method: Any) -> Any:
    """Returns `method` with the name, docstring and parameters of `task`, for help()."""
    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(task).parameters.values()
    method.__signature__ = inspect.Signature([receiver, *parameters])
    method.__name__ = method.__qualname__ = task.__name__
    method.__doc__ = task.__doc__
    return method
