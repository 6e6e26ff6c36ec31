"""Every model through Python, HTTP and the command line, on small and large inputs."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

import choicerank
from benchmarks.speed.load import Target
from benchmarks.speed.subjects import DEMO, WIDE, requests, table
from benchmarks.speed.timing import in_turns
from benchmarks.tables import print_table
from choicerank.service.scoring.release.loader import read_manifest
from choicerank.service.scoring.release.store import Store
from tests.servers import Server, serving

CASES = {f"{size:,}": ("itinerary", DEMO.schema, size) for size in (2, 25, 200, 2000)} | {
    "25 of 100 features": ("wide", WIDE, 25)
}
MODELS = DEMO.model_names()
FILE_ROWS, FILE_SET, SETS_ONE_BY_ONE = 1_000_000, 25, 500


def run(store: Store) -> None:
    rows: dict[str, list[str]] = {}
    with serving(store.root) as server, tempfile.TemporaryDirectory() as folder:
        for task, schema, size in CASES.values():
            (request,), file = requests(schema, size), Path(folder, "set.csv")
            _write(store, task, np.array([size]), file)
            for name in MODELS:
                work: dict[str, Callable[[], object]] = {
                    "Python": partial(
                        choicerank.load(task, name, store=store.root).rank, **request
                    ),
                    "HTTP": partial(_post, server, task, name, json.dumps(request)),
                }
                found = in_turns(work, rounds=3 if size < 2000 else 1)
                found["command"] = 1e6 * _predict(store, task, name, file)
                cell = " / ".join(_milliseconds(each) for each in found.values())
                rows.setdefault(name, []).append(cell)
        print_table(
            ["ms: Python / HTTP / `predict`", *CASES], [[name, *rows[name]] for name in rows]
        )
        _beside_large_requests(server)
    _a_large_file(store)


def _milliseconds(microseconds: float) -> str:
    return f"{microseconds / 1e3:,.{0 if microseconds > 1e4 else 1}f}"


def _write(store: Store, task: str, sizes: np.ndarray, file: Path) -> None:
    manifest = read_manifest(store.folder(task, 1))
    assert manifest.spec
    names = {"set": manifest.spec.data.set_id, "id": manifest.spec.data.alternative_id}
    rows = table(manifest.schema, sizes).drop(columns="choice")
    rows.rename(columns=names).to_csv(file, index=False)


def _post(server: Server, task: str, model: str, body: str) -> None:
    server.client.post(f"/rank/{task}", content=body, headers={"X-Model": model}).raise_for_status()


def _predict(store: Store, task: str, model: str, file: Path) -> float:
    """Seconds, from the command's start to its exit."""
    started, output = time.perf_counter(), file.with_name("out.csv")
    options = f"--model={model}", f"--output={output}", f"--store={store.root}"
    command = [sys.executable, "-m", "choicerank", "predict", task, str(file), *options]
    subprocess.run(command, check=True, capture_output=True)
    output.unlink()
    return time.perf_counter() - started


def _beside_large_requests(server: Server) -> None:
    large = json.dumps(requests(DEMO.schema, 2000)[0])
    small = Target(
        server.process.pid, f"{server.url}/rank/itinerary", requests(DEMO.schema, 25, 50)
    )
    with ThreadPoolExecutor() as pool:
        loading, models = pool.submit(small.load, 10, connections=2), cycle(MODELS)
        while not loading.done():
            _post(server, "itinerary", next(models), large)
    _, p50, p99, *_ = loading.result()
    print(f"Sets of 25 beside sets of 2,000: p50 {p50 / 1e3:.1f} ms, p99 {p99 / 1e3:.1f} ms.")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", status)
    print(f"The worker's memory peaked at {int(peak) / 1024:.0f} MB.\n")


def _a_large_file(store: Store) -> None:
    """The time set by set is scaled up from a sample, and leaves out reading and writing."""
    sets, sample, rows = FILE_ROWS // FILE_SET, requests(DEMO.schema, FILE_SET, SETS_ONE_BY_ONE), []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sets.csv")
        _write(store, "itinerary", np.full(sets, FILE_SET), file)
        for name in MODELS:
            ranker, started = choicerank.load("itinerary", name, demo=True), time.perf_counter()
            for request in sample:
                ranker.rank(**request)
            singly = (time.perf_counter() - started) * sets / len(sample)
            whole = _predict(store, "itinerary", name, file)
            rows.append([name, f"{whole:.1f}", f"{singly:.1f}", f"{singly / whole:.1f}"])
    print_table(["a million rows", "`predict`, s", "set by set, s", "times as fast"], rows)
