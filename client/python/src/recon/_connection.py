"""Credentials, deadlines and retries, for the blocking and the asyncio client."""

import ipaddress
import logging
import math
import random
import time
from pathlib import Path
from typing import Any

import grpc

from recon._calls import Call
from recon._errors import InvalidArgumentError, UnavailableError, convert_rpc_error
from recon._files import FilePath
from recon._retry_policy import RetryPolicy

_logger = logging.getLogger("recon")


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Connection:
    """The settings that all calls of a client share."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        tls: bool = False,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
        token: str | None = None,
        token_file: FilePath | None = None,
        insecure: bool = False,
        timeout: float | None = None,
        retry_for: float = 300,
    ) -> None:
        """Connects on the first call.

        The keyword arguments have the meanings of the `recon` command's flags, and times are in
        seconds. `token` is an alternative to `token_file`, which is read again for each call.
        """
        self._address = address
        self._tls_paths = (tls_ca, tls_key, tls_cert)
        self._uses_tls = tls or any(self._tls_paths)
        self._token, self._token_file = token, token_file
        self._timeout, self._retry_seconds = timeout, retry_for
        self._has_server_answered = False
        if (tls_cert is None) != (tls_key is None):
            raise InvalidArgumentError("tls_cert and tls_key must be given together")
        if token and token_file:
            raise InvalidArgumentError("token and token_file cannot be combined")
        if (token or token_file) and not (self._uses_tls or insecure or _is_loopback(address)):
            raise InvalidArgumentError(
                "the token would be sent unencrypted; pass tls=True, or else insecure=True"
            )

    def _create_channel(self, grpc_module: Any) -> Any:
        """`grpc_module` is `grpc` or `grpc.aio`."""
        # gRPC would send even plaintext and loopback calls through https_proxy.
        allows_proxy = self._uses_tls and not _is_loopback(self._address)
        options = [
            ("grpc.enable_http_proxy", int(allows_proxy)),
            ("grpc.lb_policy_name", "round_robin"),
            # Otherwise a new channel would reuse another one's connection.
            ("grpc.use_local_subchannel_pool", 1),
            # Keepalive pings detect a host that fails without closing the connection.
            ("grpc.keepalive_time_ms", 30_000),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.max_reconnect_backoff_ms", 5_000),
        ]
        if not self._uses_tls:
            return grpc_module.insecure_channel(self._address, options)
        files = [Path(path).read_bytes() if path else None for path in self._tls_paths]
        credentials = grpc.ssl_channel_credentials(*files)
        return grpc_module.secure_channel(self._address, credentials, options)

    def _read_token(self) -> str | None:
        if self._token_file:
            text = Path(self._token_file).read_text("utf-8-sig", errors="replace")
        elif self._token:
            text = self._token
        else:
            return None
        token = next(iter(text.strip().splitlines()), "").strip()
        # gRPC's own error would quote the token.
        if not token or not all("!" <= character <= "~" for character in token):
            raise InvalidArgumentError(
                f"{self._token_file or 'token'}: the token is empty, or has a space or a character "
                "that is not ASCII; save a token file as UTF-8, with one token per line"
            )
        return token


class AttemptTracker:
    """The attempts of one call."""

    def __init__(self, connection: Connection, call: Call[Any]) -> None:
        self._connection, self._call = connection, call
        start_time, timeout = time.monotonic(), connection._timeout
        self._deadline = math.inf if timeout is None else start_time + timeout
        self._policy = RetryPolicy(start_time, connection._retry_seconds, self._deadline)

    def start(self, channel: Any) -> Any:
        """Returns the stream of serialized responses."""
        self._was_admitted = self._has_advanced = False
        headers = [(name.lower(), value) for name, value in self._call.headers.items()]
        if token := self._connection._read_token():
            headers.append(("authorization", f"Bearer {token}"))
        return channel.unary_stream(f"/recon.v1.Reconstructor/{self._call.method}")(
            self._call.start_attempt(),
            timeout=None if math.isinf(self._deadline) else self._deadline - time.monotonic(),
            metadata=headers,
        )

    def handle_response(self, data: bytes) -> None:
        self._was_admitted = self._connection._has_server_answered = True
        self._has_advanced |= self._call.handle_response(data)

    def handle_failure(self, rpc_error: grpc.RpcError | None) -> float:
        """Returns the seconds until the next attempt, or raises the error.

        `rpc_error` is None if a proxy closed the stream with status OK before the result arrived.
        """
        connection, now = self._connection, time.monotonic()
        error = (
            convert_rpc_error(rpc_error, connection._address)
            if rpc_error
            else UnavailableError("the stream ended before its result")
        )
        connection._has_server_answered |= error.reason is not None
        if self._call.discard_checkpoint(error):
            return 0
        if self._was_admitted:
            self._policy.record_interruption(error, now, self._has_advanced)
        jitter = random.SystemRandom().uniform(1, 1.5)
        delay = self._policy.compute_delay(error, now, connection._has_server_answered, jitter)
        if delay is None:
            # After a transport error, the next call has the short timeout of a first contact.
            connection._has_server_answered = error.reason is not None
            raise error from None
        _logger.info("retrying in %.2f s after error: %s", delay, error)
        return delay
