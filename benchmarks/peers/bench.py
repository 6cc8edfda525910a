"""Times recon and its peers in interleaved rounds, and prints medians, ratios and peak memory."""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import networks
import service
import timing
from timing import BenchmarkTarget, TimedSubprocess

# network, side, mode
CASES = [
    ("photo", 256, "forward"),
    ("photo", 256, "gradient"),
    ("photo", 1024, "forward"),
    ("general", 256, "forward"),
    ("general", 256, "gradient"),
    ("ffhq", 256, "forward"),
    ("ffhq", 256, "gradient"),
    ("general", 32, "forward"),
    ("general", 32, "gradient"),
]


def format_case(case: tuple[str, int, str]) -> str:
    network, side, mode = case
    return f"{network}, {side}x{side}, {mode}"


def start_peers(stack: ExitStack, network: str, side: int, mode: str) -> dict[str, BenchmarkTarget]:
    precisions = ["fp32", "bf16"] if "bf16" in timing.read_cpu_info()["flags"] else ["fp32"]
    runtimes = ["eager", "compile", "openvino"] if mode == "forward" else ["eager", "compile"]
    peers: dict[str, BenchmarkTarget] = {}
    for precision in precisions:
        sizes = ["1", "4", "16", "64"] if network == "general" and side > 32 else ["1"]
        eager_size = sizes[0]
        for runtime in runtimes:
            # Compilation takes minutes per batch size, so reuse eager mode's fastest size.
            candidate_sizes = [eager_size] if runtime == "compile" else sizes
            script = str(Path(__file__).with_name("peer.py"))
            command = [
                sys.executable,
                script,
                network,
                str(side),
                mode,
                runtime,
                precision,
                *candidate_sizes,
            ]
            peer = stack.enter_context(TimedSubprocess(command, mode))
            size = peer.read_line()
            eager_size = size if runtime == "eager" else eager_size
            peers[f"{runtime} {precision}, batch {size}"] = peer
    return peers


def benchmark_case(
    case: tuple[str, int, str], model: str, directory: Path, with_peers: bool
) -> None:
    _, side, mode = case
    with ExitStack() as stack:
        peers = start_peers(stack, *case) if with_peers else {}
        recon_targets: dict[str, BenchmarkTarget] = {
            "recon": stack.enter_context(timing.start_unet(model, side, mode)),
            "recon --precision fp32": stack.enter_context(
                timing.start_unet(model, side, mode, "fp32")
            ),
            "recon, full step over RPC": service.DeblurJob(
                stack.enter_context(service.Server(model)), directory, side, mode, per_step=True
            ),
        }
        targets = recon_targets | peers
        seconds = timing.measure_medians(targets, round_count=5 if side > 32 else 15)
        baseline_seconds = min(seconds[name] for name in peers or ["recon"])
        print(f"\n{format_case(case)}")
        for name, target in targets.items():
            timing_columns = f"{seconds[name]:8.3f} s {baseline_seconds / seconds[name]:6.2f}x"
            print(f"  {name:<28}{timing_columns} {target.get_peak_memory_gb():6.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="time only recon")
    parser.add_argument(
        "--only", default="", help='prefix of the cases to run, such as "general, 256"'
    )
    args = parser.parse_args()
    print(f"{timing.read_cpu_info()['model name']}; speeds are relative to the fastest peer")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        # Speed does not depend on the weights' values.
        networks.make_random_adm(directory / "ffhq.pt")
        models = {"photo": "photo", "general": "general", "ffhq": str(directory / "ffhq.pt")}
        for case in CASES:
            if format_case(case).startswith(args.only):
                benchmark_case(case, models[case[0]], directory, not args.no_peers)
        service.report_service_benchmarks(directory)


if __name__ == "__main__":
    main()
