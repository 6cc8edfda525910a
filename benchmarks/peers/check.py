"""Checks the U-Net against diffusers and deepinv, and the scores against lpips and scikit-image."""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import lpips
import networks
import numpy as np
import skimage
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from service import SHAKE_FLAGS, Server, save_sample_image
from timing import BIN_DIRECTORY

TOLERANCE = 1e-4


def check_network(
    title: str,
    peer: torch.nn.Module,
    model: str,
    size: tuple[int, int],
    t: float,
    phase: int = 0,
    task_flags: str = "",
) -> bool:
    x = torch.randn(1, 3, *size, requires_grad=True)
    mask = peer.mask if isinstance(peer, networks.PhotoVelocity) else torch.zeros(1, 1, *size)
    cotangent = torch.randn(1, 3, *size)
    output = peer(x, torch.tensor([t]))
    (gradient,) = torch.autograd.grad(output[:, :3], x, cotangent)
    errors = {}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        x.detach().numpy().tofile(directory / "x")
        cotangent.numpy().tofile(directory / "cotangent")
        mask.repeat(1, 3, 1, 1).numpy().tofile(directory / "mask")
        flags = {"model": model, "height": size[0], "width": size[1], "t": t, "phase": phase}
        arguments = [f"--{flag}={value}" for flag, value in flags.items()] + task_flags.split()
        subprocess.run(
            [BIN_DIRECTORY / "recon-unet", *arguments, "--precision=fp32", f"--check={directory}"],
            check=True,
        )
        for file_name, expected in {"output": output.detach(), "gradient": gradient}.items():
            actual = torch.from_numpy(np.fromfile(directory / file_name, np.float32)).view(
                expected.shape
            )
            errors[file_name] = float((actual - expected).norm() / expected.norm())
    error_columns = "  ".join(f"{file_name} {error:.1e}" for file_name, error in errors.items())
    print(f"{title:<36} {size[1]:>3}x{size[0]:<3} t={t:<5} {error_columns}", flush=True)
    return all(error < TOLERANCE for error in errors.values())


def check_scores(directory: Path) -> list[bool]:
    reference_lpips = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    # The package's linear heads are in a format that requires weights_only=False.
    heads_path = Path(lpips.__file__).parent / "weights/v0.1/vgg.pth"
    reference_lpips.load_state_dict(torch.load(heads_path, "cpu", weights_only=False), strict=False)
    backbone = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    for name, parameter in reference_lpips.net.named_parameters():
        parameter.data = backbone["features." + name.split(".", 1)[1]]
    results = []
    with Server(flags=["--lpips"]) as server:
        for side in (33, 150, 600):
            paths = [directory / "clean.png", directory / "blurred.png"]
            save_sample_image("coffee", side, paths[0])
            server.run_client("degrade", paths[0], "-o", paths[1], *SHAKE_FLAGS)
            actual = server.run_client("score", *paths)
            pair = [skimage.io.imread(path) for path in paths]
            tensors = [torch.from_numpy(image).permute(2, 0, 1)[None] / 255 for image in pair]
            with torch.no_grad():
                distance = float(reference_lpips(*tensors, normalize=True))
            ssim = skimage.metrics.structural_similarity(*pair, channel_axis=2)
            errors = abs(actual["lpips"] - distance), abs(actual["ssim"] - ssim)
            print(f"scores, {side}x{side}: LPIPS error {errors[0]:.1e}, SSIM error {errors[1]:.1e}")
            results.append(max(errors) < TOLERANCE)
    return results


def main() -> int:
    torch.manual_seed(0)
    results = [
        check_network("general", networks.load_general(), "general", (32, 32), t)
        for t in (3, 500, 999)
    ]
    noise_feature = math.log1p(0.05 / 0.02) / 2
    for name, size, timestep, flags, features in [
        ("white noise", (32, 48), 3, "", [0, 0, 0, 0, 0, 0, 0]),
        ("white noise", (208, 144), 120, "", [0, 0, 0, 0, 0, 0, 0]),
        ("white noise", (64, 64), 999, "", [0, 0, 0, 0, 0, 0, 0]),
        ("camera noise", (96, 80), 4, "--camera-noise", [0, 0, 0, 0, 1, 0, 0]),
        (
            "blur",
            (64, 48),
            40,
            "--blur --measurement-sigma=0.05",
            [1, 0, 0, 0, 0, noise_feature, 0],
        ),
        (
            "downscale",
            (48, 48),
            20,
            "--downscale-factor=2 --aliasing=0.7",
            [0, 1, -1, 0, 0, 0, 0.7],
        ),
        ("mask", (80, 112), 60, "--mask", [0, 0, 0, 1, 0, 0, 0]),
    ]:
        mask = torch.full((1, 1, *size), 0.5 * (name == "mask")).bernoulli()
        velocity = networks.PhotoVelocity(mask, torch.tensor([features]).float())
        results.append(check_network(f"photo, {name}", velocity, "photo", size, timestep, 0, flags))
    # The offsets are those of server/model/windows.cc at each phase.
    for size, phase, offsets in [((128, 96), 0, (0, 0)), ((104, 152), 1, (24, 16))]:
        peer = networks.load_windowed_general(size[0], offsets)
        results.append(
            check_network(f"general, windows at {offsets}", peer, "general", size, 120.5, phase)
        )
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        adm = networks.make_random_adm(directory / "adm.pt")
        results.append(
            check_network("ADM, random, .pt", adm, str(directory / "adm.pt"), (256, 256), 400)
        )
        diffusers_network = networks.make_random_diffusers(directory)
        results.append(
            check_network(
                "UNet2DModel, random, .bin", diffusers_network, directory_name, (32, 32), 40
            )
        )
        results += check_scores(directory)
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
