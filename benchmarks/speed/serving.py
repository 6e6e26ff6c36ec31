"""The cost of a request over HTTP, beside KServe."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.speed.load import Cost, Target, listening
from benchmarks.speed.subjects import DEMO, requests
from benchmarks.tables import print_table
from choicerank.service.scoring.release.store import Store
from tests.servers import serving

ROUNDS, SECONDS = 5, 1
CONNECTIONS = (1, 4, 16)
PEER_PACKAGES = ("kserve==0.21.0", "onnxruntime", "msgspec", "uvloop", "httptools")
_UVICORN = "-m uvicorn benchmarks.speed.constant:app --lifespan=off --log-level=error --port"


def peer_python(folder: Path) -> Path:
    python, done = folder / "bin/python", folder / ".installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in (("torch==2.13.0",), PEER_PACKAGES):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        done.touch()
    return python


def with_an_experiment(store: Store, folder: Path) -> Path:
    """Both arms are `mnl`, whose requests are the cheapest, so that logging weighs the most."""
    shutil.copytree(store.task_folder("large"), folder / "large")
    start = ["experiment", "start", "large", "cost", "--arm=mnl=50", "--arm=mnl@1=50"]
    command = [sys.executable, "-m", "choicerank", *start, f"--store={folder}"]
    subprocess.run(command, check=True, capture_output=True)
    return folder


def run(store: Store) -> None:
    bodies = {str(size): requests(DEMO.schema, size, 200) for size in (25, 50)}
    sizes = np.random.default_rng(0).integers(1, 51, 200)
    bodies["1 to 50"] = [
        body | {"alternatives": body["alternatives"][:size]}
        for body, size in zip(bodies["50"], sizes, strict=True)
    ]
    peer_command = peer_python(store.root.parent / "kserve"), "-m", "benchmarks.speed.kserve_peer"
    targets: dict[str, Target] = {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            runtime: stack.enter_context(serving(store.root, "--runtime", runtime))
            for runtime in ("onnx", "torchscript")
        }
        logging = stack.enter_context(
            serving(with_an_experiment(store, scratch), "--events", scratch / "events.db")
        )
        peer, peer_url = stack.enter_context(listening(*peer_command, store.folder("large", 1)))
        floor = stack.enter_context(listening(sys.executable, *_UVICORN.split()))

        def ours(model: str, size: str, runtime: str = "onnx", task: str = "large") -> Target:
            server = servers[runtime]
            headers = {"X-Model": model} if model else {}
            return Target(server.process.pid, f"{server.url}/rank/{task}", bodies[size], headers)

        ratios = []
        for size in bodies:
            for model in ("mnl", "pcmc", "hnet"):
                name, beside = f"{model}, {size}", f"KServe {model}, {size}"
                targets[name] = ours(model, size)
                targets[beside] = Target(
                    peer, f"{peer_url}/v1/models/{model}:predict", bodies[size]
                )
                ratios.append((beside, name))
            targets[name := f"hnet on TorchScript, {size}"] = ours("hnet", size, "torchscript")
            ratios.append((beside, name))
        targets["the demo's default, 50"] = ours("", "50", task="itinerary")
        targets["mnl with events and an experiment, 25"] = Target(
            logging.process.pid, f"{logging.url}/rank", bodies["25"], {"X-User-Id": "1234"}
        )
        targets["constant bytes, 25"] = Target(*floor, bodies["25"])
        ratios += [
            ("the demo's default, 50", "pcmc, 50"),
            ("mnl with events and an experiment, 25", "mnl, 25"),
            ("mnl, 25", "constant bytes, 25"),
        ]
        costs = [_in_turns(targets, connections) for connections in CONNECTIONS]
    heads = [f"{connections} at once" for connections in CONNECTIONS]
    rows = [
        [f"{over} ÷ {under}", *(f"{each[over].cpu / each[under].cpu:.2f}" for each in costs)]
        for over, under in ratios
    ]
    print_table(["ratio of server CPU", *heads], rows)
    rows = [
        [name, *(" / ".join(f"{value:,.0f}" for value in each[name]) for each in costs)]
        for name in targets
    ]
    print_table(["µs: server CPU / p50 / p99", *heads], rows)


def _in_turns(targets: dict[str, Target], connections: int) -> dict[str, Cost]:
    rounds = [[each.load(SECONDS, connections) for each in targets.values()] for _ in range(ROUNDS)]
    return {name: Cost(*each) for name, each in zip(targets, np.median(rounds, 0), strict=True)}
