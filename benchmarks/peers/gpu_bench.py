"""Times recon-gpu and PyTorch in interleaved rounds on 256x256 images, and prints one table."""

import sys
from contextlib import ExitStack
from pathlib import Path

import timing
import torch
from timing import BenchmarkTarget, Subprocess

# network, batch, mode
CASES = [
    *((name, batch, "forward") for name in ["photo", "general", "ffhq"] for batch in [1, 8, 32]),
    ("general", 1, "gradient"),
    ("ffhq", 1, "gradient"),
]
CPU_SMOKE_TEST_CASES = [("photo", 1, "forward"), ("general", 2, "forward"), ("ffhq", 1, "gradient")]


class TimingRequest:
    """A request `line` to which `process` responds with a duration in seconds."""

    def __init__(self, process: Subprocess, line: str) -> None:
        self.process, self.line = process, line

    def measure_seconds(self) -> float:
        return float(self.process.send_request(self.line))

    def get_peak_memory_gb(self) -> float:
        return self.process.get_peak_memory_gb()


def main() -> None:
    has_gpu = torch.cuda.is_available()
    script = str(Path(__file__).with_name("gpu_peer.py"))
    with ExitStack() as stack:
        recon = stack.enter_context(Subprocess([sys.argv[1], "evaluations"]))
        # The peers compile concurrently. Timing starts only after all of them are ready.
        peers = {
            case: stack.enter_context(Subprocess([sys.executable, script, *map(str, case)]))
            for case in (CASES if has_gpu else CPU_SMOKE_TEST_CASES)
        }
        for peer in peers.values():
            peer.read_line()
        print(torch.cuda.get_device_name() if has_gpu else "CPU smoke test at 32x32", end="")
        print(f"; PyTorch {torch.__version__}; ms per image; cuDNN and fused are recon")
        columns = ["cuDNN", "fused", "eager fp32", "eager bf16", "compile"]
        print(" " * 26 + "".join(f"{c:>14}" for c in [*columns, "vs fp32", "vs compile"]))
        for case, peer in peers.items():
            case_text = " ".join(map(str, case))
            recon_targets = [
                TimingRequest(recon, f"{kernels} {case_text}") for kernels in ["cudnn", "fused"]
            ]
            peer_targets = [TimingRequest(peer, runtime) for runtime in ["fp32", "bf16", "compile"]]
            targets: dict[str, BenchmarkTarget] = dict(
                zip(columns, recon_targets + peer_targets, strict=True)
            )
            seconds = timing.measure_medians(
                targets, round_count=3 if has_gpu else 1, delay_seconds=0
            )
            times = "".join(f"{1000 * seconds[c] / case[1]:14.2f}" for c in columns)
            recon_seconds = min(seconds["cuDNN"], seconds["fused"])
            speedups = (seconds[c] / recon_seconds for c in ["eager fp32", "compile"])
            print(f"{case_text:<26}{times}" + "".join(f"{r:13.2f}x" for r in speedups), flush=True)
            peer.stop()  # Frees its GPU memory for the next peer.


if __name__ == "__main__":
    main()
