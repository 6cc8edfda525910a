"""Reads and writes a model: the prior and the camera denoiser, which share one weights file."""

import json
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

Weights = dict[str, Tensor]
DENOISER_PREFIX = "camera_denoiser."
PRIOR, CAMERA_DENOISER = NETWORKS = ("prior", "camera_denoiser")
BLOCK_COUNT_KEYS = {PRIOR: "block_counts", CAMERA_DENOISER: "camera_denoiser_block_counts"}


def load_networks(path: Path) -> dict[str, Weights]:
    """Returns the weights of each network that the safetensors file `path` contains."""
    networks: dict[str, Weights] = {}
    for name, value in load_file(path).items():
        network = CAMERA_DENOISER if name.startswith(DENOISER_PREFIX) else PRIOR
        networks.setdefault(network, {})[name.removeprefix(DENOISER_PREFIX)] = value
    return networks


def save_networks(networks: dict[str, Weights], channels: list[int], directory: Path) -> None:
    """Writes what `recon-server --model` reads. Weights that are not finite are not written."""
    tensors: Weights = {}
    config: dict[str, object] = {"_class_name": "CompactUNet", "channels": channels}
    for network, weights in networks.items():
        prefix = "" if network == PRIOR else DENOISER_PREFIX
        tensors |= {
            prefix + name: value.half().contiguous().cpu() for name, value in weights.items()
        }
        config[BLOCK_COUNT_KEYS[network]] = [
            sum(name.startswith(f"encoder.{stage}.") and ".first." in name for name in weights)
            for stage in range(len(channels))
        ]
    directory.mkdir(parents=True, exist_ok=True)
    if all(value.isfinite().all() for value in tensors.values()):
        save_file(tensors, directory / "partial")
        (directory / "partial").rename(directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps(config) + "\n")
