"""The server's CPU for each request over HTTP, beside LightGBM behind FastAPI, and KServe."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.speed.load import Target, listening
from benchmarks.speed.subjects import requests
from benchmarks.tables import print_table
from choicerank.service.scoring.release.loader import read_manifest
from choicerank.service.scoring.release.store import Store
from choicerank.training.simulate.shop import Shop
from tests.servers import serving
from tests.shop import request_of

ROUNDS, SECONDS = 3, 1
PEER_PACKAGES = (
    "kserve==0.21.0",
    "uvloop",
    "httptools",
    "msgspec",
    "onnx",
    "onnxruntime",
    "numba",
    "jmespath",
)
_CALLERS = 1500
MIXED = "10 to 50"
_UVICORN = "-m uvicorn benchmarks.speed.constant:app --lifespan=off --log-level=error --port"

Json = dict[str, Any]


class Pair(NamedTuple):
    name: str
    ours: Target
    other: Target
    connections: int = 1


def peer_python(folder: Path) -> Path:
    python, done = folder / "bin/python", folder / ".installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
        done.touch()
    return python


class Subjects:
    def __init__(
        self, store: Store, stack: ExitStack, runtime: str = "onnx", *options: object
    ) -> None:
        self.store, self._stack = store, stack
        self.server = stack.enter_context(serving(store.root, "--runtime", runtime, *options))

    def bodies(self, task: str, size: int | str) -> list[Json]:
        schema = read_manifest(self.store.folder(task, 1)).schema
        if isinstance(size, int):
            return requests(schema, size, max(3, 2000 // size))
        full, sizes = requests(schema, 50, 100), np.random.default_rng(0).integers(10, 51, 100)
        return [
            b | {"alternatives": b["alternatives"][:n]} for b, n in zip(full, sizes, strict=True)
        ]

    def ours(self, task: str, bodies: list[Json], **headers: str) -> Target:
        named = {name.replace("_", "-"): value for name, value in headers.items() if value}
        return Target(self.server.process.pid, f"{self.server.url}/rank/{task}", bodies, named)

    def start(self, module: str, task: str, python: Path | str = sys.executable) -> tuple[int, str]:
        command = python, "-m", f"benchmarks.speed.{module}", self.store.folder(task, 1)
        return self._stack.enter_context(listening(*command))


def against_the_rival(store: Store) -> None:
    with ExitStack() as stack:
        subjects, pairs = Subjects(store, stack), []
        sizes: list[int | str] = [25, 200, 1000, MIXED]
        for task, title in (
            ("itinerary", ""),
            ("wide", ", 100 features"),
            ("hotel_rooms", ", `hotel_rooms`"),
        ):
            pid, url = subjects.start("rival", task)
            cases = [("", size) for size in sizes]
            cases += [(m, size) for m in ("pcmc", "hnet") for size in (50, 1000) if not title]
            for model, size in cases:
                bodies, name = subjects.bodies(task, size), f"{model or 'default'}{title}, {size}"
                both = (
                    subjects.ours(task, bodies, X_Model=model),
                    Target(pid, f"{url}/rank", bodies),
                )
                pairs.append(Pair(name, *both, connections=8 if size == MIXED else 1))
        _report("against the rival", pairs)


def against_kserve(store: Store) -> None:
    with ExitStack() as stack:
        subjects = Subjects(store, stack)
        pid, url = subjects.start(
            "kserve_peer", "itinerary", peer_python(store.root.parent / "kserve")
        )
        bodies = subjects.bodies("itinerary", MIXED)
        pairs = [
            Pair(
                model,
                subjects.ours("itinerary", bodies, X_Model=model),
                Target(pid, f"{url}/v1/models/{model}:predict", bodies),
                4,
            )
            for model in ("distilled", "pcmc", "hnet")
        ]
        _report(f"against KServe, {MIXED}, 4 open", pairs)


def against_ourselves(store: Store) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        logging = Subjects(store, stack, "onnx", "--events", Path(folder, "events.db"))
        onnx, script = Subjects(store, stack), Subjects(store, stack, "torchscript")
        of_size = {size: onnx.bodies("itinerary", size) for size in (25, 200, 1000, 2000)}
        pairs = []
        for model in "pcmc", "hnet":
            large, small = (onnx.ours("itinerary", of_size[n], X_Model=model) for n in (2000, 200))
            pairs.append(Pair(f"{model}: 2,000 offers against 200", large, small))
        for size in 200, 1000:
            scripted, plain = (
                each.ours("itinerary", of_size[size], X_Model="hnet") for each in (script, onnx)
            )
            pairs.append(Pair(f"hnet, {size}: TorchScript against ONNX", scripted, plain))
        for size in 25, 1000:
            pairs += _with_demand_and_policies(onnx, size)
        pairs += _with_history(onnx, logging)
        floor = stack.enter_context(listening(sys.executable, *_UVICORN.split()))
        small = onnx.ours("itinerary", of_size[25])
        pairs.append(
            Pair(
                "25: with the event log against without",
                logging.ours("itinerary", of_size[25]),
                small,
            )
        )
        pairs.append(
            Pair("25: against uvicorn's constant bytes", small, Target(*floor, of_size[25]))
        )
        _report("one against the other", pairs)


def under_overload(store: Store) -> None:
    """wrk has a core of its own, and offers more than the server can answer."""
    with ExitStack() as stack:
        subjects = Subjects(store, stack)
        ours = subjects.ours("itinerary", subjects.bodies("itinerary", MIXED))
        floor = stack.enter_context(listening(sys.executable, *_UVICORN.split()))
        constant = Target(*floor, ours.bodies).load(3, 64).cpu
        capacity, rows = ours.load(5, 64), []
        for times in 2, 4:
            found = ours.load(8, _CALLERS, round(1000 * _CALLERS / (times * capacity.answered)))
            offered = found.answered + found.refused
            refusal = (found.cpu * offered - capacity.cpu * found.answered) / max(found.refused, 1)
            shares = (f"{each / capacity.answered:.0%}" for each in (offered, found.answered))
            rows.append([*shares, f"{refusal:.0f}", f"{constant:.0f}"])
    title = f"offered, of a capacity of {capacity.answered:,.0f} a second"
    print_table([title, "answered", "a refusal, µs", "constant bytes, µs"], rows)


def _with_demand_and_policies(subjects: Subjects, size: int) -> list[Pair]:
    def under(**policy: object) -> Target:
        bodies = [each | {"policy": policy} for each in _flat_stays(size, "margin")]
        return subjects.ours("stays", bodies)

    shares, demand = (subjects.ours(task, _flat_stays(size)) for task in ("shares_only", "stays"))
    limited = under(maximize="margin", max_per={"hotel.chain": 3})
    return [
        Pair(f"{size}: with demand against without", demand, shares),
        Pair(f"{size}: `maximize` against no policy", under(maximize="margin"), demand),
        Pair(f"{size}: `maximize` and `max_per` against no policy", limited, demand),
    ]


def _flat_stays(size: int, *extra: str) -> list[Json]:
    """Flat, so that reading nested offers does not hide what is measured."""
    records = Shop(1000, size).searches(np.arange(max(3, 2000 // size))).records()
    bodies = list(map(request_of, records))
    for body in bodies:
        body["alternatives"] = [
            {
                "id": o["hotel_id"],
                "price.amount": o["price"]["amount"],
                "rooms_count": len(o["rooms"]),
            }
            | {f"hotel.{name}": value for name, value in o["hotel"].items()}
            | {name: o[name] for name in ("free_cancellation", *extra)}
            for o in body["alternatives"]
        ]
    return bodies


def _with_history(plain: Subjects, logging: Subjects) -> list[Pair]:
    bodies = _flat_stays(25)
    client = logging.server.client
    for body in bodies[:20]:
        answer = client.post("/rank/stays", json=body, headers={"X-User-Id": "ann"}).json()
        booking = {"request_id": answer["request_id"], "chosen_id": answer["ranking"][0]["id"]}
        client.post("/feedback", json=booking).raise_for_status()
    sent = [each | {"history": bodies[0]["alternatives"][:20]} for each in bodies]
    nested = list(map(request_of, Shop(1000, 25).searches(np.arange(50)).records()))
    known, stranger = (logging.ours("stays", bodies, X_User_Id=user) for user in ("ann", "bob"))
    return [
        Pair(
            "25: 20 bookings sent against none",
            plain.ours("stays", sent),
            plain.ours("stays", bodies),
        ),
        Pair("25: 20 bookings remembered against none", known, stranger),
        Pair(
            "25: nested offers against flat",
            plain.ours("stays", nested),
            plain.ours("stays", bodies),
        ),
    ]


def _report(title: str, pairs: list[Pair]) -> None:
    """Each pair takes turns, so that whatever else the machine does falls on both alike."""
    rows = []
    for name, ours, other, connections in pairs:
        rounds = [
            [each.load(SECONDS, connections).cpu for each in (ours, other)] for _ in range(ROUNDS)
        ]
        first, second = np.median(rounds, 0)
        rows.append([name, f"{first:,.0f}", f"{second:,.0f}", f"{first / second:.2f}"])
    print_table([title, "ours, µs", "the other, µs", "ratio"], rows)
