"""The peers' networks, and the weight files that recon loads to match them."""

import copy
import itertools
import json
import math
import sys
from pathlib import Path

import torch
from deepinv.models import DiffUNet
from diffusers import UNet2DModel

MODELS_DIRECTORY = Path(__file__).resolve().parents[2] / "models"
sys.path.append(str(MODELS_DIRECTORY / "training"))
from model_file import BLOCK_COUNT_KEYS, CAMERA_DENOISER, PRIOR, load_networks  # noqa: E402
from network import TASK_FEATURES, CompactUNet  # noqa: E402


def load_photo(network: str = PRIOR) -> CompactUNet:
    config = json.loads((MODELS_DIRECTORY / "photo/config.json").read_text())
    unet = CompactUNet(config["channels"], config[BLOCK_COUNT_KEYS[network]])
    unet.load_state_dict(load_networks(MODELS_DIRECTORY / "photo/model.safetensors")[network])
    return unet.eval().requires_grad_(False)


class PhotoVelocity(torch.nn.Module):
    """Maps x_t and a whole t to the velocity, as recon's network does."""

    def __init__(self, mask: torch.Tensor, task: torch.Tensor) -> None:
        super().__init__()
        features = dict(zip(TASK_FEATURES, task[0], strict=True))
        has_operator = any(features[name] for name in ("blur", "downscale", "mask"))
        network = CAMERA_DENOISER if features["camera_noise"] and not has_operator else PRIOR
        self.unet, self.mask, self.task = load_photo(network), mask, task

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        alpha_bar = (1 - torch.linspace(1e-4, 0.02, 1000).double()).cumprod(0)[t.long()].float()
        signal, noise = alpha_bar.sqrt(), (1 - alpha_bar).sqrt()
        x0 = self.unet(x / signal, noise / signal, self.task, self.mask)
        return (signal * x - x0) / noise


class PhotoLayers(torch.nn.Module):
    """The built-in network on 16-channel patches. A peer is not charged for the preconditioning."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = load_photo()

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        return self.unet.run_layers(x, t / 1000, x.new_zeros(len(x), len(TASK_FEATURES)))


class DiffusersAdapter(torch.nn.Module):
    def __init__(self, unet: UNet2DModel) -> None:
        super().__init__()
        self.unet = unet.eval().requires_grad_(False)

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        return self.unet(x, t, return_dict=False)[0]


class DeepinvAdapter(torch.nn.Module):
    def __init__(self, unet: DiffUNet) -> None:
        super().__init__()
        self.unet = unet.eval().requires_grad_(False)

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        return self.unet.forward_diffusion(x, t)


class WindowedAttention(torch.nn.Module):
    """Restricts a diffusers attention block to windows. Its GroupNorm covers the whole map."""

    def __init__(self, block: torch.nn.Module, height: int, offsets: tuple[int, int]) -> None:
        super().__init__()
        self.norm, block.group_norm = block.group_norm, None
        block.residual_connection = False
        self.block, self.height, self.offsets = block, height, offsets

    def forward(self, x: torch.Tensor, **_: object) -> torch.Tensor:
        scale = self.height // x.shape[2]
        side = 32 // scale

        def split_into_windows(size: int, offset: int) -> list[slice]:
            boundaries = range(offset // scale, size, side) if size > side else []
            return [slice(*span) for span in itertools.pairwise(sorted({0, *boundaries, size}))]

        normed, output = self.norm(x), x.clone()
        for rows in split_into_windows(x.shape[2], self.offsets[0]):
            for columns in split_into_windows(x.shape[3], self.offsets[1]):
                output[..., rows, columns] += self.block(normed[..., rows, columns].contiguous())
        return output


def load_general() -> DiffusersAdapter:
    return DiffusersAdapter(
        UNet2DModel.from_pretrained("google/ddpm-cifar10-32", low_cpu_mem_usage=False)
    )


def make_random_general() -> DiffusersAdapter:
    """Returns the architecture of `general` with random weights, without a download."""
    plain_down, plain_up = "DownBlock2D", "UpBlock2D"
    unet = UNet2DModel(
        block_out_channels=(128, 256, 256, 256),
        down_block_types=(plain_down, "AttnDownBlock2D", plain_down, plain_down),
        up_block_types=(plain_up, plain_up, "AttnUpBlock2D", plain_up),
        attention_head_dim=None,
        downsample_padding=0,
    )
    randomize_parameters(unet)
    return DiffusersAdapter(unet)


def load_windowed_general(height: int, offsets: tuple[int, int]) -> DiffusersAdapter:
    network = load_general()
    for module in list(network.modules()):
        blocks = getattr(module, "attentions", [])
        for i, block in enumerate(blocks):
            blocks[i] = WindowedAttention(block, height, offsets)
    return network


def convert_network(
    network: torch.nn.Module, dtype: torch.dtype, layout: torch.memory_format
) -> torch.nn.Module:
    network = copy.deepcopy(network).to(dtype=dtype, memory_format=layout)
    if isinstance(network, PhotoLayers):
        network.unet.embedding[0].register_forward_pre_hook(lambda _, inputs: inputs[0].to(dtype))
    if isinstance(network, DeepinvAdapter):
        # DiffUNet embeds time in fp32, and casts its input to this attribute.
        network.unet.dtype = dtype
        network.unet.time_embed.register_forward_pre_hook(lambda _, inputs: inputs[0].to(dtype))
        for module in network.modules():
            if isinstance(module, torch.nn.GroupNorm):
                # DiffUNet's subclass casts to fp32, which is slower.
                module.__class__ = torch.nn.GroupNorm
    return network


def randomize_parameters(network: torch.nn.Module) -> None:
    """Resamples every parameter. Zero-initialized layers would leave most blocks untested."""
    generator = torch.Generator().manual_seed(1)
    for name, parameter in network.named_parameters():
        z = torch.randn(parameter.shape, generator=generator)
        if parameter.dim() > 1:
            parameter.data = z / math.sqrt(z[0].numel())
        else:
            parameter.data = 0.1 * z + name.endswith("weight")


def make_random_adm(path: Path | None = None) -> DeepinvAdapter:
    """Returns the FFHQ ADM network with random weights, and saves them to `path` if it is set."""
    unet = DiffUNet(pretrained=None)
    randomize_parameters(unet)
    if path:
        torch.save(unet.state_dict(), path)
    return DeepinvAdapter(unet)


def make_random_diffusers(directory: Path) -> DiffusersAdapter:
    """Returns a network with settings unlike the default prior's, and saves it in `directory`."""
    unet = UNet2DModel(
        sample_size=32,
        block_out_channels=(32, 64, 96),
        down_block_types=("AttnDownBlock2D", "DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=8,
    )
    randomize_parameters(unet)
    unet.save_config(directory)
    torch.save(unet.state_dict(), directory / "diffusion_pytorch_model.bin")
    return DiffusersAdapter(unet)
