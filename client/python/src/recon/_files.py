"""Checks and writes output files."""

import os
import tempfile
import uuid
from pathlib import Path
from typing import TypeAlias

from recon._errors import InvalidArgumentError

FilePath: TypeAlias = str | os.PathLike[str]


def check_output(output: Path, inputs: list[object]) -> None:
    """Raises if `output` is not writable, or is one of the paths among `inputs`."""
    if output.is_dir():
        raise InvalidArgumentError(f"{output} is a directory")
    tempfile.TemporaryFile(dir=output.parent).close()
    paths = [path for path in inputs if isinstance(path, str | os.PathLike)]
    if output.exists() and any(map(output.samefile, paths)):
        raise InvalidArgumentError(f"{output} is also an input; choose another output")


def write_atomically(path: Path, data: bytes) -> None:
    temporary_path = path.with_name(f".recon-{uuid.uuid4().hex}.part")
    try:
        temporary_path.write_bytes(data)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
