"""Loading a server of our own on loopback with wrk."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.servers import eventually, free_port

_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, nil, body))
  end
end
function request()
  turn = turn + 1
  return requests[turn % #requests + 1]
end
function done(run, latency)
  local failed = 0
  for _, count in pairs(run.errors) do failed = failed + count end
  print(run.requests, failed, latency:percentile(50), latency:percentile(99))
end
"""


class Cost(NamedTuple):
    """Times are in microseconds."""

    cpu: float  # of the server, for each request
    p50: float
    p99: float
    answered: float  # a second
    refused: float  # a second


class Target(NamedTuple):
    pid: int
    url: str
    bodies: Sequence[Any]
    headers: Mapping[str, str] = {}

    def load(self, seconds: int, connections: int, pause_ms: int = 0) -> Cost:
        """Callers who pause between requests, for so long on average, may be refused."""
        pauses = f"function delay() return math.random({2 * pause_ms}) end" if pause_ms else ""
        with tempfile.TemporaryDirectory() as folder:
            script, bodies = Path(folder, "post.lua"), Path(folder, "bodies")
            script.write_text(_SCRIPT + pauses)
            bodies.write_text(
                "\n".join(json.dumps(each, separators=(",", ":")) for each in self.bodies)
            )
            headers = {"Content-Type": "application/json", **self.headers}
            options = [f"--header={name}: {value}" for name, value in headers.items()]
            command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", f"-s{script}", *options]
            before = self._cpu()
            printed = subprocess.check_output([*command, self.url, "--", str(bodies)], text=True)
        requests, failed, p50, p99 = map(float, printed.splitlines()[-1].split())
        if failed and not pause_ms:
            raise RuntimeError(f"{failed:.0f} requests to {self.url} failed")
        cpu = 1e6 * (self._cpu() - before) / requests
        return Cost(cpu, p50, p99, (requests - failed) / seconds, failed / seconds)

    def _cpu(self) -> float:
        return float(sum(psutil.Process(self.pid).cpu_times()[:2]))


@contextmanager
def listening(*command: object) -> Iterator[tuple[int, str]]:
    """Starts a command whose last argument is a port, and gives its process id and address."""
    port = free_port()

    def is_up() -> bool:
        assert process.poll() is None, f"{command} stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*map(str, command), str(port)]) as process:
        try:
            eventually(is_up)
            yield process.pid, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
