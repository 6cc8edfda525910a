"""Restores photos on a recon-server.

import recon

with recon.Client("127.0.0.1:50051") as client:
    image, result = client.deblur("shaken.jpg", output="sharp.jpg")
"""

from recon._async_client import AsyncClient
from recon._calls import Restored
from recon._client import Client
from recon._errors import (
    CapacityError,
    DeadlineExceededError,
    InvalidArgumentError,
    ReconError,
    TooLargeError,
    UnauthenticatedError,
    UnavailableError,
)
from recon.v1 import reconstructor_pb2 as api

__all__ = [
    "AsyncClient",
    "CapacityError",
    "Client",
    "DeadlineExceededError",
    "InvalidArgumentError",
    "ReconError",
    "Restored",
    "TooLargeError",
    "UnauthenticatedError",
    "UnavailableError",
    "api",
]
