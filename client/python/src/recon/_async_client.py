"""The asyncio client."""

import asyncio
import copy
from collections.abc import Callable
from contextlib import AsyncExitStack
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
    async def __call__(
        self, image: PIL.Image.Image, *args: P.args, **kwargs: P.kwargs
    ) -> Restored[PIL.Image.Image]: ...
    @overload
    async def __call__(
        self, image: EncodedImage, *args: P.args, **kwargs: P.kwargs
    ) -> Restored[bytes]: ...
    @overload
    async def __call__(
        self, image: Array, *args: P.args, **kwargs: P.kwargs
    ) -> Restored[Array]: ...


def _make_method(task: Callable[Concatenate[ImageSource, P], Job]) -> _TaskMethod[P]:
    async def run_task(self: "AsyncClient", *args: Any, **kwargs: Any) -> Restored[Any]:
        job = await asyncio.to_thread(task, *args, **kwargs)
        return await asyncio.to_thread(job.finish, await self._run_call(job.call))

    return cast(_TaskMethod[P], _tasks.copy_documentation(task, run_task))


class AsyncClient(Connection):
    """Has the methods of Client as coroutines. Cancelling one cancels its job.

    Use it on one event loop until it is closed. `on_progress` runs on that loop.
    """

    deblur = _make_method(_tasks.deblur)
    denoise = _make_method(_tasks.denoise)
    upscale = _make_method(_tasks.upscale)
    inpaint = _make_method(_tasks.inpaint)

    async def reconstruct(
        self, request: api.ReconstructRequest, on_progress: ProgressCallback | None = None
    ) -> Restored[bytes]:
        return await self._run_call(ReconstructCall(copy.deepcopy(request), on_progress))

    async def score(self, image: ImageSource, reference: ImageSource) -> api.ScoreResponse:
        call = await asyncio.to_thread(_tasks.build_score_call, image, reference)
        return await self._run_call(call)

    async def get_server_info(self) -> api.GetServerInfoResponse:
        return await self._run_call(_tasks.build_info_call())

    async def close(self) -> None:
        if channel := vars(self).pop("_channel", None):
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @cached_property
    def _channel(self) -> Any:
        return self._create_channel(grpc.aio)

    async def _run_call(self, call: Call[Output]) -> Output:
        tracker, channel = AttemptTracker(self, call), self._channel
        async with AsyncExitStack() as retry_channel:
            while True:
                stream, rpc_error = tracker.start(channel), None
                try:
                    async for data in stream:
                        tracker.handle_response(data)
                except grpc.RpcError as error:
                    rpc_error = error
                finally:
                    stream.cancel()
                if call.output is not None:
                    return call.output
                await retry_channel.aclose()
                await asyncio.sleep(tracker.handle_failure(rpc_error))
                channel = await retry_channel.enter_async_context(self._create_channel(grpc.aio))
