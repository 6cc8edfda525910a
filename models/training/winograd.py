"""A differentiable 3x3 convolution on winograd.cc, for CPUs without bf16 instructions."""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

PANEL_WIDTH = 16
FILTER_TRANSFORM = (
    torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
FILTER_TRANSFORM_2D = torch.kron(FILTER_TRANSFORM, FILTER_TRANSFORM)


@functools.cache
def load_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        source, library = Path(__file__).with_suffix(".cc"), Path(directory, "winograd.so")
        flags = [
            "-std=c++23",
            "-O2",
            "-march=native",
            "-ffp-contract=fast",
            "-fopenmp",
            "-shared",
            "-fPIC",
            "-w",
        ]
        subprocess.run([os.environ.get("CXX", "g++"), *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def describe_map(x: Tensor) -> ctypes.Array:
    """Returns the FeatureMap of a channels-last tensor."""
    return (ctypes.c_int64 * 5)(x.data_ptr(), *x.permute(0, 2, 3, 1).shape)


def make_output(x: Tensor, weight: Tensor) -> Tensor:
    return x.new_empty(len(x), *x.shape[2:], len(weight)).permute(0, 3, 1, 2)


@torch.library.custom_op("recon::convolve", mutates_args=())
def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """Like conv2d with padding 1. Channel counts are multiples of 16, and sides multiples of 4."""
    x, y = x.contiguous(memory_format=torch.channels_last), make_output(x, weight)
    panels = weight.flatten(2).unflatten(0, (-1, PANEL_WIDTH)).permute(3, 0, 2, 1)
    transformed = FILTER_TRANSFORM_2D @ panels.flatten(1)
    load_library().Convolve(
        describe_map(x), ctypes.c_void_p(transformed.data_ptr()), describe_map(y)
    )
    return y


@torch.library.custom_op("recon::compute_weight_gradient", mutates_args=())
def compute_weight_gradient(x: Tensor, y_gradient: Tensor) -> Tensor:
    x, y_gradient = (t.contiguous(memory_format=torch.channels_last) for t in (x, y_gradient))
    thread_count, shape = torch.get_num_threads(), (y_gradient.shape[1], x.shape[1], 3, 3)
    sums = torch.zeros(thread_count * 36, shape[0] * shape[1])
    load_library().AddFilterGradient(
        describe_map(x),
        describe_map(y_gradient),
        ctypes.c_void_p(sums.data_ptr()),
        ctypes.c_int64(thread_count),
    )
    panels = (FILTER_TRANSFORM_2D.T.repeat(1, thread_count) @ sums).view(9, -1, shape[1], 16)
    return panels.permute(1, 3, 2, 0).contiguous().view(shape)


def save_inputs(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def compute_gradients(context: Any, y_gradient: Tensor) -> tuple[Tensor, Tensor]:
    x, weight = context.saved_tensors
    adjoint_weight = weight.transpose(0, 1).flip(2, 3)
    return convolve(y_gradient, adjoint_weight), compute_weight_gradient(x, y_gradient)


convolve.register_fake(make_output)
convolve.register_autograd(compute_gradients, setup_context=save_inputs)
compute_weight_gradient.register_fake(lambda x, y: x.new_empty(y.shape[1], x.shape[1], 3, 3))


class WinogradConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight = conv.weight

    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight)


def check_against_conv2d() -> None:
    """Raises an error unless the output and both gradients match PyTorch's."""
    x = torch.randn(5, 32, 12, 20, requires_grad=True)
    weight = (torch.randn(48, 32, 3, 3) / 17).requires_grad_()
    cotangent = torch.randn(5, 48, 12, 20)
    actual, expected = (
        (y, *torch.autograd.grad(y, (x, weight), cotangent))
        for y in (convolve(x, weight), nn.functional.conv2d(x, weight, padding=1))
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=2e-3)


def replace_convolutions(model: nn.Module) -> None:
    """Replaces each convolution that `convolve` supports. The parameters keep their names."""
    check_against_conv2d()
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            is_unstrided_conv = isinstance(child, nn.Conv2d) and child.stride == (1, 1)
            if is_unstrided_conv and all(n % PANEL_WIDTH == 0 for n in child.weight.shape[:2]):
                setattr(parent, name, WinogradConv(child))
