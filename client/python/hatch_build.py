"""Generates the Protobuf stubs when the package is built."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StubGenerator(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source distribution has its own copy of the directory.
        proto_directory = root / ("proto" if (root / "PKG-INFO").exists() else "../../proto")
        subprocess.run(
            [
                *(sys.executable, "-m", "grpc_tools.protoc", "--proto_path=."),
                *(f"--python_out={root / 'src'}", f"--pyi_out={root / 'src'}"),
                *("recon/v1/reconstructor.proto", "recon/wire/v1/errors.proto"),
            ],
            cwd=proto_directory,
            check=True,
        )
