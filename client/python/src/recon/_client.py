"""The blocking client."""

import copy
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, Protocol, Self, cast, overload

import grpc
import PIL.Image

from recon import _tasks
from recon._calls import Call, Output, ProgressCallback, ReconstructCall, Restored
from recon._connection import AttemptTracker, Connection
from recon._images import Array, EncodedImage, ImageSource
from recon._job import Job
from recon.v1 import reconstructor_pb2 as api

P = ParamSpec("P")


class _TaskMethod(Protocol[P]):
    @overload
    def __call__(
        self, image: PIL.Image.Image, *args: P.args, **kwargs: P.kwargs
    ) -> Restored[PIL.Image.Image]: ...
    @overload
    def __call__(
        self, image: EncodedImage, *args: P.args, **kwargs: P.kwargs
    ) -> Restored[bytes]: ...
    @overload
    def __call__(self, image: Array, *args: P.args, **kwargs: P.kwargs) -> Restored[Array]: ...


def _make_method(task: Callable[Concatenate[ImageSource, P], Job]) -> _TaskMethod[P]:
    def run_task(self: "Client", *args: Any, **kwargs: Any) -> Restored[Any]:
        job = task(*args, **kwargs)
        return job.finish(self._run_call(job.call))

    return cast(_TaskMethod[P], _tasks.copy_documentation(task, run_task))


class Client(Connection):
    """Calls a recon-server. Threads may share it.

    It retries while the servers are at capacity, and resumes a job whose server becomes
    unavailable. An exception in `on_progress`, or Ctrl-C, cancels the job.
    """

    deblur = _make_method(_tasks.deblur)
    denoise = _make_method(_tasks.denoise)
    upscale = _make_method(_tasks.upscale)
    inpaint = _make_method(_tasks.inpaint)

    def reconstruct(
        self, request: api.ReconstructRequest, on_progress: ProgressCallback | None = None
    ) -> Restored[bytes]:
        """Runs any request of the API."""
        return self._run_call(ReconstructCall(copy.deepcopy(request), on_progress))

    def score(self, image: ImageSource, reference: ImageSource) -> api.ScoreResponse:
        return self._run_call(_tasks.build_score_call(image, reference))

    def get_server_info(self) -> api.GetServerInfoResponse:
        return self._run_call(_tasks.build_info_call())

    def close(self) -> None:
        """Closes the connection. A later call opens a new one."""
        if channel := vars(self).pop("_channel", None):
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def _channel(self) -> Any:
        return self._create_channel(grpc)

    def _run_call(self, call: Call[Output]) -> Output:
        tracker, channel = AttemptTracker(self, call), self._channel
        with ExitStack() as retry_channel:
            while True:
                stream, rpc_error = tracker.start(channel), None
                try:
                    for data in stream:
                        tracker.handle_response(data)
                except grpc.RpcError as error:
                    rpc_error = error
                finally:
                    stream.cancel()
                if call.output is not None:
                    return call.output
                retry_channel.close()
                time.sleep(tracker.handle_failure(rpc_error))
                # With a new channel, a load balancer may choose another server.
                channel = retry_channel.enter_context(self._create_channel(grpc))
