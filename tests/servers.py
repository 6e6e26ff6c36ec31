"""A real `choicerank serve` on loopback, for tests."""

# mypy: ignore-errors
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from choicerank.service.scoring.release.store import DEMO_STORE


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def copy_demo(folder):
    """A store that a test may change."""
    return Path(shutil.copytree(DEMO_STORE, Path(folder) / "store"))


def eventually(condition, seconds=60):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Server:
    def __init__(self, process, port, log_file):
        self.process = process
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._log_file = log_file

    def log(self):
        return self._log_file.read_text()

    def lines(self):
        """The log's finished JSON lines."""
        return [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]

    def workers(self):
        """The process ids of the workers that are ready and alive."""
        ready = (line["pid"] for line in self.lines() if line["message"].startswith("ready"))
        return [pid for pid in ready if _is_alive(pid)]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        wanted = {key: str(value) for key, value in labels.items()}.items()
        samples = (sample for family in families for sample in family.samples)
        return sum(
            each.value for each in samples if each.name == name and wanted <= each.labels.items()
        )

    def is_ready(self, workers):
        assert self.process.poll() is None, f"the server stopped:\n{self.log()}"
        with suppress(httpx.TransportError):
            return len(self.workers()) == workers and self.client.get("/readyz").is_success
        return False


def serving(store, *options, env=None, port=None):
    """Yields once every worker is ready. `store` None serves the demo."""
    port = port or free_port()
    options = [*map(str, options), *(["--store", str(store)] if store else ["--demo"])]
    workers = int(options[options.index("--workers") + 1]) if "--workers" in options else 1
    command = [sys.executable, "-m", "choicerank", "serve", "--port", str(port), *options]
    return running(command, port, workers, env=os.environ | (env or {}))


@contextmanager
def running(command, port, workers=1, **popen):
    with tempfile.NamedTemporaryFile("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **popen)
        server = Server(process, port, Path(log.name))
        try:
            eventually(lambda: server.is_ready(workers), seconds=180)
            yield server
        finally:
            server.client.close()
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(
                    process.pid, signal.SIGKILL
                )  # the group holds this server's workers alone
            process.wait()


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
