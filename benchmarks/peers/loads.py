"""Checks the promises of docs/serving.md on the real programs. All traffic stays on loopback."""

import argparse
import itertools
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

import cv2
import numpy as np
from service import Server, save_tiled_photo
from timing import BIN_DIRECTORY

Client = subprocess.Popen[str]
MIB = 1 << 20
TILE_SECONDS = 0.4  # An upper bound for one tile of the default prior on two cores.
output_indices = itertools.count()


@contextmanager
def start_clients(
    server: Server, commands: list[str], suffix: str = ".png"
) -> Iterator[list[Client]]:
    """Each command gets an output of its own. Clients that still run at the end are killed."""
    clients = [
        subprocess.Popen(
            [
                BIN_DIRECTORY / "recon",
                *command.split(),
                f"--output=output-{next(output_indices)}{suffix}",
                f"--server={server.address}",
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for command in commands
    ]
    try:
        yield clients
    finally:
        for client in clients:
            client.kill()
            client.wait()


def read_metric(server: Server, name: str) -> float:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(server.metrics_url).read().decode()
    return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))


def wait_until(condition: Callable[[], bool]) -> float:
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() - start > 120:
            raise TimeoutError("timed out after 120 s")
        time.sleep(0.02)
    return time.perf_counter() - start


def time_short_job(server: Server) -> float:
    samples = []
    for _ in range(5):
        start = time.perf_counter()
        server.run_client(
            "deblur", "short.png", "-o", "short-output.png", "--gaussian=1", "--noise=0.04"
        )
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def report(is_met: bool, text: str) -> bool:
    print(f"  {'ok' if is_met else 'FAILED':<7}{text}", flush=True)
    return is_met


def save_inputs() -> None:
    sizes = {"short.png": (128, 128), "medium.png": (800, 800), "large.jpg": (3000, 4000)}
    for name, size in (sizes | {"line.png": (1, 16000)}).items():
        save_tiled_photo(size, Path(name))
    y, x = np.indices((800, 800))
    cv2.imwrite("fence.png", (((x + y) % 40 < 12) | ((x - y) % 40 < 12)) * np.uint8(255))
    Path("batch").mkdir()
    for index in range(400):
        cv2.imwrite(f"batch/{index}.png", cv2.imread("short.png")[:64, :64])
    np.save("upload.npy", np.random.default_rng(0).random((4000, 4000, 3), np.float32))
    Path("tokens").write_text("token\n")


LONG_JOB = "deblur large.jpg --gaussian=2 --noise=0.01"
UPLOAD = "inpaint upload.npy --box=9,9,4,4 --retry-for=120"
WEBP_JOB = "inpaint large.jpg --box=9,9,4,4 --format=webp"
BATCH = "deblur batch --gaussian=1 --noise=0.04"
STALLED_JOB = "inpaint large.jpg --box=9,9,200,200 --format=tif"
LOADS = {
    "two fence-like masks": ["inpaint medium.png --mask=fence.png"] * 2,
    "a long job and a batch": [LONG_JOB, BATCH],
    "blur estimates": ["deblur large.jpg"] * 2,
    "WebP encoding": [WEBP_JOB] * 2,
    "thin images with a wide kernel": ["deblur line.png --defocus=126 --noise=0.01"] * 4,
}


def check_latency() -> Iterator[bool]:
    for name, commands in LOADS.items():
        with Server(flags=["--grace=0"]) as server, ExitStack() as stack:
            alone = time_short_job(server)
            for command in commands:
                stack.enter_context(
                    start_clients(server, [command], "" if "batch" in command else ".png")
                )
            time.sleep(1)
            loaded = time_short_job(server)
            yield report(
                loaded < 3 * alone + TILE_SECONDS,
                f"beside {name}: {loaded:.2f} s, alone {alone:.2f} s",
            )
            stack.close()
            seconds = wait_until(lambda: read_metric(server, "recon_open_calls") == 0)
            yield report(
                seconds < 0.5, f"  all calls ended {seconds:.2f} s after their cancellation"
            )


def measure_busy_seconds(server: Server) -> float:
    """Returns the time until the server uses under a quarter of a core for 0.1 s."""

    def read_cpu_seconds() -> float:
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    start = time.perf_counter()
    while True:
        elapsed, cpu_seconds = time.perf_counter() - start, read_cpu_seconds()
        time.sleep(0.1)
        if read_cpu_seconds() - cpu_seconds < 0.025:
            return elapsed


def check_cancellation() -> Iterator[bool]:
    commands = [
        "deblur large.jpg",
        LONG_JOB,
        "denoise large.jpg",
        "upscale medium.png --factor=4",
        "inpaint large.jpg --detect",
        "inpaint large.jpg --box=900,900,600,600",
        "inpaint medium.png --mask=fence.png",
        WEBP_JOB,
    ]
    with Server(flags=["--grace=0"]) as server:
        for command in commands:
            samples = []
            for delay in (0.15, 0.4, 0.7, 1.1, 1.7, 2.5):
                with start_clients(server, [command]):
                    time.sleep(delay)
                samples.append(measure_busy_seconds(server))
            text = " ".join(f"{seconds:.1f}" for seconds in samples)
            yield report(max(samples) < 0.55, f"cancelling {command} frees the CPU in {text} s")


def check_retry_hint() -> Iterator[bool]:
    commands = [LONG_JOB, *["deblur medium.png --gaussian=2 --noise=0.01 --steps=2"] * 2]
    with Server(flags=["--max-queue=2", "--grace=0"]) as server, start_clients(server, commands):
        names = "recon_(?:queue_depth|jobs_running)"
        wait_until(lambda: read_metric(server, names) == 3)
        method = "recon.v1.Reconstructor/Reconstruct"
        call = ["grpcurl", "-plaintext", "-v", server.address, method]
        output = subprocess.run(call, capture_output=True, text=True).stdout
        (milliseconds,) = re.findall(r"grpc-retry-pushback-ms: (\d+)", output)
        hint = int(milliseconds) / 1000
        actual = wait_until(lambda: read_metric(server, names) < 3)
        yield report(hint < 2 * actual + 1, f"retry hint {hint:.1f} s, slot free in {actual:.1f} s")


def check_uploads() -> Iterator[bool]:
    with (
        Server(flags=["--max-memory=2048"]) as server,
        start_clients(server, [UPLOAD] * 8, ".jpg") as clients,
    ):
        count = sum(client.wait() == 0 for client in clients)
        peak = server.get_peak_memory_gb()
        yield report(
            count == 8 and peak < 2.7, f"{count} of 8 uploads of 183 MiB, peak {peak:.2f} GB"
        )
    with Server(flags=["--token-file=tokens"]) as server:
        idle = server.get_peak_memory_gb()
        with start_clients(server, [UPLOAD] * 8) as clients:
            count = sum("token is required" in client.communicate()[0] for client in clients)
        growth = server.get_peak_memory_gb() - idle
        yield report(
            count == 8 and growth < 0.1, f"{count} of 8 with no token refused, in {growth:.2f} GB"
        )


def check_stalled_clients() -> Iterator[bool]:
    with (
        Server(flags=["--client-timeout=2"]) as server,
        start_clients(server, [STALLED_JOB] * 3) as clients,
    ):
        wait_until(lambda: read_metric(server, "recon_reserved_memory_bytes") > 600 * MIB)
        for client in clients:
            client.send_signal(signal.SIGSTOP)
        seconds = wait_until(lambda: read_metric(server, "recon_reserved_memory_bytes") == 0)
        yield report(seconds < 10, f"stalled clients held memory for {seconds:.1f} s")


def check_resuming() -> Iterator[bool]:
    command = [f"{LONG_JOB} --seed=1 --steps=2".split(), ["-o", "expected.png"]]
    with Server(flags=["--grace=0"]) as first:
        total_steps = first.run_client(*itertools.chain(*command))["total_steps"]
        with start_clients(first, [" ".join(command[0])]) as (client,):
            step_count = "recon_step_duration_seconds_count"
            wait_until(lambda: read_metric(first, step_count) >= 1.7 * total_steps)
            finished_steps = read_metric(first, step_count) - total_steps
            first.stop()
            with Server(address=first.address) as second:
                output = client.communicate()[0].splitlines()[-1].split(":")[0]
                repeated = (finished_steps + read_metric(second, step_count)) / total_steps - 1
    is_identical = Path(output).read_bytes() == Path("expected.png").read_bytes()
    yield report(
        is_identical and repeated < 0.2, f"identical bytes: {is_identical}; repeated {repeated:.0%}"
    )


def check_reservations() -> Iterator[bool]:
    random = np.random.default_rng(0)
    tasks = [
        "denoise",
        "deblur --defocus=60 --noise=0.01",
        "deblur --motion=15,30",
        "upscale --factor=2",
        "inpaint --detect",
        "inpaint --box=0,0,9,1 --dilate=200",
        "inpaint --mask=mask.png",
    ]
    for task in tasks * 2:
        width = int(random.choice([900, 2000, 16000 if "upscale" not in task else 8000]))
        height = max(int(np.exp(random.uniform(np.log(1e5), np.log(2e6)))) // width, 1)
        input_format, output_format = (
            random.choice(["png", "jpg", "tif"]),
            random.choice(["png", "webp", "npy"]),
        )
        save_tiled_photo((height, width), Path(f"random.{input_format}"))
        cv2.imwrite("mask.png", (random.random((height, width)) < 0.5) * np.uint8(255))
        with Server() as server:
            # The network's memory is outside --max-memory, and peaks at the largest tile.
            server.run_client("denoise", "medium.png", "--region=0,0,520,520", "-o", "b.png")
            baseline, reserved = server.get_peak_memory_gb() * 1e9, 0.0
            command = f"{task} random.{input_format} --steps=2"
            with start_clients(server, [command], f".{output_format}") as (client,):
                while client.poll() is None:
                    reserved = max(reserved, read_metric(server, "recon_reserved_memory_bytes"))
                    time.sleep(0.02)
            used = server.get_peak_memory_gb() * 1e9 - baseline
        text = f"{task}, {width}x{height} to {output_format}"
        text += f": {used / MIB:.0f} of {reserved / MIB:.0f} MiB"
        yield report(client.returncode == 0 and used <= reserved, text)


def check_all_loads() -> Iterator[bool]:
    """The limits are those of the chart's container of 8 GiB."""
    commands = [c for load in LOADS.values() for c in load if "batch" not in c] + [UPLOAD] * 8
    with Server(flags=["--max-memory=6144", "--max-queue=64", "--grace=0"]) as server:
        # It also counts allocated pages that are not resident, so it is stricter than a cgroup.
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (8192 * MIB, 8192 * MIB))
        with (
            start_clients(server, [STALLED_JOB] * 7) as stalled_clients,
            start_clients(server, commands),
            start_clients(server, [BATCH], ""),
        ):
            time.sleep(3)
            for client in stalled_clients:
                client.send_signal(signal.SIGSTOP)
            time.sleep(40)
        peak = server.get_peak_memory_gb()
        time_short_job(server)
        failed = read_metric(server, 'recon_jobs_total{outcome="failed".*}')
        yield report(failed == 0, f"all loads at once peak at {peak:.1f} GB; {failed:.0f} failed")


def main() -> int:
    checks = {
        "latency": check_latency,
        "cancel": check_cancellation,
        "hint": check_retry_hint,
        "uploads": check_uploads,
        "stalled": check_stalled_clients,
        "resume": check_resuming,
        "memory": check_reservations,
        "all": check_all_loads,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        save_inputs()
        results = [is_met for name in names for is_met in checks[name]()]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
