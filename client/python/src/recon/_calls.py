"""The request and the responses of each RPC. Nothing here does I/O, so both clients share it."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from google.protobuf.message import Message

from recon._errors import ReconError
from recon.v1 import reconstructor_pb2 as api

_MAX_REQUEST_BYTES = 256 << 20
_CHECKPOINT_SECONDS = 5

Image = TypeVar("Image")
Output = TypeVar("Output")
Response = TypeVar("Response", bound=Message)
ProgressCallback: TypeAlias = Callable[[api.ReconstructResponse], object]


class Restored(NamedTuple, Generic[Image]):
    image: Image
    result: api.Result


class Call(ABC, Generic[Output]):
    """A unary call has the same encoding as a stream of one message, and is treated as one."""

    method: str
    headers: Mapping[str, str]
    output: Output | None = None  # Set by the last response.

    @abstractmethod
    def start_attempt(self) -> bytes:
        """Returns the serialized request."""

    @abstractmethod
    def handle_response(self, data: bytes) -> bool:
        """Returns whether a retry would now resume from a later point."""

    def discard_checkpoint(self, error: ReconError) -> bool:
        """Returns whether `error` was caused by a checkpoint, which is then no longer sent."""
        return False


class UnaryCall(Call[Response]):
    def __init__(self, method: str, request: Message, response_type: type[Response]) -> None:
        self.method, self.headers = method, {}
        self._request, self._response_type = request, response_type

    def start_attempt(self) -> bytes:
        return self._request.SerializeToString()

    def handle_response(self, data: bytes) -> bool:
        self.output = self._response_type.FromString(data)
        return False


@dataclass
class ReconstructCall(Call[Restored[bytes]]):
    """Joins the parts of the output files, and adds each checkpoint to `request`."""

    request: api.ReconstructRequest
    on_progress: ProgressCallback | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    method = "Reconstruct"

    def __post_init__(self) -> None:
        # A retry without a checkpoint must compute the same image.
        if not self.request.HasField("seed") and not self._has_checkpoint():
            self.request.seed = secrets.randbits(32)
        if not self.request.HasField("checkpoint_every_seconds"):
            self.request.checkpoint_every_seconds = _CHECKPOINT_SECONDS

    def start_attempt(self) -> bytes:
        self._image_parts: list[bytes] = []
        self.mask_parts: list[bytes] = []
        while self.request.checkpoint_parts and self.request.ByteSize() > _MAX_REQUEST_BYTES:
            del self.request.checkpoint_parts[-1]
        return self.request.SerializeToString()

    def handle_response(self, data: bytes) -> bool:
        response = api.ReconstructResponse.FromString(data)
        match response.WhichOneof("event"):
            case "checkpoint":
                self.request.checkpoint = response.checkpoint
                return True
            case "checkpoint_part":
                self.request.checkpoint_parts.append(response.checkpoint_part)
                return True
            case "image_part":
                self._image_parts.append(response.image_part)
            case "mask_part":
                self.mask_parts.append(response.mask_part)
            case "result":
                self.output = Restored(b"".join(self._image_parts), response.result)
            case "queued" | "progress" if self.on_progress:
                self.on_progress(response)
        return False

    def discard_checkpoint(self, error: ReconError) -> bool:
        if error.reason != "BAD_CHECKPOINT" or not self._has_checkpoint():
            return False
        self.request.ClearField("checkpoint")
        self.request.ClearField("checkpoint_parts")
        return True

    def _has_checkpoint(self) -> bool:
        return bool(self.request.checkpoint or self.request.checkpoint_parts)
