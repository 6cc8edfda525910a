"""Times one small job through the bare RPC, the Python package and the page, in turns."""

import asyncio
import io
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import PIL.Image
from playwright.sync_api import sync_playwright
from programs import SAMPLE_DIRECTORY, Program, Server

import recon

ROUND_COUNT = 60
SETTINGS = {"degradation": {"noise_only": {}}, "seed": 1}
# The page's own client, from the form data to the complete output file.
PAGE_JOB = """async ([settings, bytes]) => {
  const {reconstruct} = await import('./api.js');
  const image = new Blob([new Uint8Array(bytes)]);
  const start = performance.now();
  await reconstruct(settings, {image}, null, () => {});
  return (performance.now() - start) / 1000;
}"""


def make_timer(function: Callable[[], object]) -> Callable[[], float]:
    def measure_seconds() -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return measure_seconds


def main(directory: Path) -> None:
    photo = PIL.Image.open(SAMPLE_DIRECTORY / "astronaut.png").crop((180, 80, 308, 208))
    photo.save(file := io.BytesIO(), "png")
    png, array = file.getvalue(), np.asarray(photo)
    request = recon.api.ReconstructRequest(image={"file": png}, **SETTINGS).SerializeToString()
    with (
        Server(directory / "log") as server,
        Program("recon", "ui", "--port=0", f"--server={server.address}") as ui,
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
        ThreadPoolExecutor(1) as loop_thread,  # Playwright runs an event loop on this thread.
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(ui.first_words[1])
        call_rpc = channel.unary_stream("/recon.v1.Reconstructor/Reconstruct")
        client, async_client = recon.Client(server.address), recon.AsyncClient(server.address)
        runner = asyncio.Runner()
        timers = {
            "bare RPC": make_timer(lambda: list(call_rpc(request))),
            "Client, bytes": make_timer(lambda: client.denoise(png, seed=1)),
            "Client, array": make_timer(lambda: client.denoise(array, seed=1)),
            "AsyncClient": make_timer(
                lambda: loop_thread.submit(runner.run, async_client.denoise(png, seed=1)).result()
            ),
            "page": lambda: page.evaluate(PAGE_JOB, [SETTINGS, list(png)]),
        }
        rounds = [[timer() for timer in timers.values()] for _ in range(ROUND_COUNT)]
    for name, samples in zip(timers, zip(*rounds, strict=True), strict=True):
        print(f"{name:<14}{1000 * statistics.median(samples):6.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
