"""Times one case on PyTorch. Reads a runtime name per line, and prints seconds per evaluation."""

import math
import sys
import time

import networks
import torch

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
SIDE = 256 if HAS_GPU else 32


class Runtime:
    def __init__(self, network: torch.nn.Module, x: torch.Tensor, name: str, mode: str) -> None:
        dtype = torch.float32 if name == "fp32" or not HAS_GPU else torch.bfloat16
        self.module = networks.convert_network(network, dtype, torch.channels_last).to(DEVICE)
        self.with_gradient = mode == "gradient"
        if name == "compile":
            options = {"freezing": not self.with_gradient, "triton.cudagraphs": True}
            self.module = torch.compile(self.module, dynamic=False, options=options)
        self.x = x.to(DEVICE, dtype, memory_format=torch.channels_last)
        self.t = torch.full((len(x),), 100.0, device=DEVICE)

    def measure_seconds(self, run_count: int) -> float:
        start = time.perf_counter()
        for _ in range(run_count):
            torch.compiler.cudagraph_mark_step_begin()
            with torch.set_grad_enabled(self.with_gradient):
                result = self.module(self.x.requires_grad_(self.with_gradient), self.t)
                if self.with_gradient:
                    (result,) = torch.autograd.grad(result, self.x, result.detach())
        result[0, 0, 0, 0].item()
        return (time.perf_counter() - start) / run_count


def main() -> None:
    name, batch, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    response_stream, sys.stdout = sys.stdout, sys.stderr
    network: torch.nn.Module
    if name == "photo":
        network, x = networks.PhotoLayers(), torch.randn(batch, 16, SIDE // 2, SIDE // 2)
    elif name == "general":
        # Independent 32x32 tiles have the same operation count as windowed attention.
        network, x = (
            networks.make_random_general(),
            torch.randn(batch * (SIDE // 32) ** 2, 3, 32, 32),
        )
    else:
        network, x = networks.make_random_adm(), torch.randn(batch, 3, SIDE, SIDE)
    runtimes = {kind: Runtime(network, x, kind, mode) for kind in ["fp32", "bf16", "compile"]}
    # Compile, warm up and capture the CUDA graph.
    runtimes["compile"].measure_seconds(3 if HAS_GPU else 1)
    torch.cuda.empty_cache()
    print("ready", file=response_stream, flush=True)
    for line in sys.stdin:
        seconds = runtimes[line.strip()].measure_seconds(math.ceil(16 / batch) if HAS_GPU else 1)
        print(seconds, file=response_stream, flush=True)


if __name__ == "__main__":
    main()
