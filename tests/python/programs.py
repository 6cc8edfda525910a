"""Starts the programs of build/bin on loopback."""

import json
import re
import subprocess
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN_DIRECTORY = ROOT / "build/bin"
SAMPLE_DIRECTORY = ROOT / ".cache/samples"


class Program:
    def __init__(self, name, *arguments, stderr=None):
        command = [BIN_DIRECTORY / name, *arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        self.first_words = self.process.stdout.readline().split()

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process.returncode is None:
            self.kill()


class Server(Program):
    def __init__(self, log_path, *flags, address="127.0.0.1:0"):
        self.log_path = log_path
        with log_path.open("a") as log:
            listen = [f"--listen={address}", "--metrics-listen=127.0.0.1:0"]
            super().__init__("recon-server", *listen, *flags, stderr=log)
        self.address = self.first_words[2]

    def run_cli(self, *arguments):
        subprocess.run([BIN_DIRECTORY / "recon", *arguments, "--server", self.address], check=True)

    def read_metric(self, pattern):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.first_words[-1]) as response:
            text = response.read().decode()
        return sum(map(float, re.findall(rf"^{pattern}\S* (\S+)$", text, re.MULTILINE)))

    def count_cancellations(self):
        return self.read_metric('recon_jobs_total{outcome="cancelled"')

    def find_log_entries(self, job_id):
        lines = self.log_path.read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry.get("job_id") == job_id]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out after 60 s"
        time.sleep(0.02)
