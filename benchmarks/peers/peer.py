"""Times one peer at its fastest batch size. Like recon-unet, prints seconds per input line."""

import argparse
import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path

import networks
import torch

Run = Callable[[], object]
TIMESTEP = torch.tensor([100.0])


def make_pytorch_run(
    network: torch.nn.Module, batches: list[torch.Tensor], with_gradient: bool
) -> Run:
    def run() -> None:
        for x in batches:
            with torch.set_grad_enabled(with_gradient):
                output = network(x.requires_grad_(with_gradient), TIMESTEP.expand(len(x)))
                if with_gradient:
                    torch.autograd.grad(output, x, output.detach())

    return run


def make_openvino_run(network: torch.nn.Module, batches: list[torch.Tensor], precision: str) -> Run:
    import openvino as ov

    t = TIMESTEP.expand(len(batches[0])).contiguous()
    model = ov.convert_model(torch.export.export(network, (batches[0], t)))
    settings = {
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        "PERFORMANCE_HINT": "THROUGHPUT" if len(batches) > 1 else "LATENCY",
    }
    queue = ov.AsyncInferQueue(ov.Core().compile_model(model, "CPU", settings))

    def run() -> None:
        for x in batches:
            queue.start_async([x.numpy(), t.numpy()])
        queue.wait_all()

    return run


def measure_seconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["photo", "general", "ffhq"])
    parser.add_argument("side", type=int)
    parser.add_argument("mode", choices=["forward", "gradient"])
    parser.add_argument("runtime", choices=["eager", "compile", "openvino"])
    parser.add_argument("precision", choices=["fp32", "bf16"])
    parser.add_argument("batch_sizes", type=int, nargs="+")
    args = parser.parse_args()
    response_stream, sys.stdout = sys.stdout, sys.stderr

    network: torch.nn.Module
    if args.network == "photo":
        network, images = networks.PhotoLayers(), torch.randn(1, 16, args.side // 2, args.side // 2)
    elif args.network == "general":
        # Independent 32x32 tiles have the same operation count as windowed attention.
        network, images = networks.load_general(), torch.randn((args.side // 32) ** 2, 3, 32, 32)
    else:
        network, images = networks.make_random_adm(), torch.randn(1, 3, args.side, args.side)

    def prepare_run(batch_size: int, layout: torch.memory_format) -> Run:
        batches = [x.clone(memory_format=layout) for x in images.split(batch_size)]
        if args.runtime == "openvino":
            return make_openvino_run(network, batches, args.precision)
        dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
        module = networks.convert_network(network, dtype, layout)
        if args.runtime == "compile":
            options = {"freezing": args.mode == "forward"}
            module = torch.compile(module, dynamic=False, options=options)
        return make_pytorch_run(module, [x.to(dtype) for x in batches], args.mode == "gradient")

    layouts = {
        "eager": [torch.channels_last, torch.contiguous_format],
        "compile": [torch.channels_last],
        "openvino": [torch.contiguous_format],
    }[args.runtime]
    best = (float("inf"), 0, lambda: object())
    for batch_size in args.batch_sizes:
        for layout in layouts:
            run = prepare_run(batch_size, layout)
            run()
            best = min(
                best,
                (min(measure_seconds(run), measure_seconds(run)), batch_size, run),
                key=lambda x: x[0],
            )
    del run
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident set size.
    print(best[1], file=response_stream, flush=True)
    for _ in sys.stdin:
        print(measure_seconds(best[2]), file=response_stream, flush=True)


if __name__ == "__main__":
    main()
