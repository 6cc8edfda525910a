"""The exception classes, and their mapping from gRPC errors."""

from typing import Any

import grpc

from recon.wire.v1 import errors_pb2


class ReconError(Exception):
    """The base class, and the class of an internal server error."""

    reason: str | None = None  # As in docs/api.md. None unless a server reported the error.
    job_id: str | None = None
    retry_after_seconds: float | None = None


class InvalidArgumentError(ReconError, ValueError):
    """An image or an argument is invalid."""


class UnauthenticatedError(ReconError):
    """The token is missing or invalid."""


class CapacityError(ReconError):
    """The servers remained at capacity until the retry timeout."""


class TooLargeError(ReconError):
    """The request exceeds the size limit or the server's memory."""


class DeadlineExceededError(ReconError):
    """The job did not finish within its timeout, or could not have."""


class UnavailableError(ReconError):
    """No server was reachable and ready until the retry timeout."""


_CLASSES_BY_CODE = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    grpc.StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: TooLargeError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
}
# Depending on the proxies in between, a broken connection has one of these codes.
_TRANSPORT_CODES = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,
}


def _read_details(rpc_error: grpc.RpcError) -> dict[str, bytes]:
    """Returns each google.rpc detail by its unqualified type name."""
    trailers: Any = rpc_error.trailing_metadata() or ()
    return {
        detail.type_url.rpartition("google.rpc.")[2]: detail.value
        for key, value in trailers
        if key == "grpc-status-details-bin"
        for detail in errors_pb2.Status.FromString(value).details
    }


def convert_rpc_error(rpc_error: grpc.RpcError, address: str) -> ReconError:
    code, message = rpc_error.code(), rpc_error.details() or ""
    details = _read_details(rpc_error)
    info = errors_pb2.ErrorInfo.FromString(details.get("ErrorInfo", b""))
    is_from_server = info.domain == "recon"
    error: ReconError
    if "RetryInfo" in details:
        error = CapacityError(message)
        delay = errors_pb2.RetryInfo.FromString(details["RetryInfo"]).retry_delay
        error.retry_after_seconds = delay.seconds + delay.nanos / 1e9
    elif not is_from_server and (code in _TRANSPORT_CODES or "RST_STREAM" in message):
        error = UnavailableError(
            f"no server is serving at {address} (is recon-server running there, and do the TLS "
            f"settings match?): {message}"
        )
    else:
        error = _CLASSES_BY_CODE.get(code, ReconError)(message)
    if is_from_server:
        error.reason, error.job_id = info.reason, info.metadata.get("job_id")
    return error
