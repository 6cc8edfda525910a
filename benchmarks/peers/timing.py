"""Long-running subprocesses that are timed in interleaved rounds."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

BIN_DIRECTORY = Path(__file__).resolve().parents[2] / "build/bin"


def read_proc_fields(path: str) -> dict[str, str]:
    rows = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in rows}


def read_cpu_info() -> dict[str, str]:
    return read_proc_fields("/proc/cpuinfo")


class TimingTarget(Protocol):
    def measure_seconds(self) -> float: ...


class BenchmarkTarget(TimingTarget, Protocol):
    def get_peak_memory_gb(self) -> float: ...


@dataclass
class TimedCall:
    call: Callable[[], object]

    def measure_seconds(self) -> float:
        start = time.perf_counter()
        self.call()
        return time.perf_counter() - start


class Subprocess:
    def __init__(self, command: list[str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.terminate()
            self.process.communicate()

    def send_request(self, line: str) -> str:
        print(line, file=self.process.stdin, flush=True)
        return self.read_line()

    def read_line(self) -> str:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            raise RuntimeError(f"{self.process.args!r} exited without a response")
        return line.strip()

    def get_peak_memory_gb(self) -> float:
        kibibytes = read_proc_fields(f"/proc/{self.process.pid}/status")["VmHWM"].split()[0]
        return int(kibibytes) * 1024 / 1e9


class TimedSubprocess(Subprocess):
    """A subprocess that responds to each line with the duration of one evaluation, in seconds."""

    def __init__(self, command: list[str], mode: str) -> None:
        super().__init__(command)
        self.mode = mode

    def measure_seconds(self) -> float:
        return float(self.send_request(self.mode))


def start_unet(model: str, side: int, mode: str, precision: str = "auto") -> TimedSubprocess:
    flags = {"model": model, "height": side, "width": side, "precision": precision}
    return TimedSubprocess(
        [str(BIN_DIRECTORY / "recon-unet"), *(f"--{k}={v}" for k, v in flags.items())], mode
    )


def measure_medians(
    targets: Mapping[str, TimingTarget], round_count: int, delay_seconds: float = 0.3
) -> dict[str, float]:
    """Returns each target's median seconds over `round_count` rounds, after one warm-up round.

    `delay_seconds` precedes each measurement, so that idle OpenMP threads stop spinning.
    """
    samples: dict[str, list[float]] = {name: [] for name in targets}
    for _ in range(round_count + 1):
        for name, target in targets.items():
            time.sleep(delay_seconds)
            samples[name].append(target.measure_seconds())
    return {name: statistics.median(values[1:]) for name, values in samples.items()}
