"""A long mixed run at twice the server's capacity, with a worker killed and a promotion on the way.

    python -m benchmarks.soak [--seconds 600]

Requests leave on a clock, whether or not earlier ones were answered. Every answer is compared with
the same model run in this process. The exit status is 1 if any promise was broken.
"""

import argparse
import asyncio
import json
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import psutil
import uvloop

from choicerank.service.experiments.live import changes
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.requests.example import example_request
from choicerank.service.scoring.sources.registry import reader_for
from tests.servers import copy_demo, serving

TASK, WORKERS = "itinerary", 2
SIZES = {2: 100, 25: 500, 50: 350, 200: 40, 2000: 1}  # with how often each comes
SPOILT = 20  # requests with no context, on the same scale
KILL_AT, PROMOTE_AT = 0.4, 0.6  # of the run
PROMOTION_SECONDS = 15  # after which an answer from the old release is wrong
OUTCOMES_ALLOWED = {"right", "refused as it should be", "shed", "lost with the killed worker"}


class Case(NamedTuple):
    message: bytes
    truth: dict[int, np.ndarray]  # by version; empty where the request must be refused


class Answer(msgspec.Struct):
    class Item(msgspec.Struct):
        id: int
        probability: float

    version: int
    ranking: list[Item]


def make_cases(store: Store) -> tuple[list[Case], list[float]]:
    """Also publishes release 2, which has another default model so that its answers differ."""
    first = store.folder(TASK, 1)
    second = shutil.copytree(first, first.with_name("2"))
    manifest = json.loads((first / "manifest.json").read_text())
    manifest["default_model"] = "pcmc" if manifest["default_model"] == "mnl" else "mnl"
    (second / "manifest.json").write_text(json.dumps(manifest))
    releases = [Release(first, runtime="onnx"), Release(second, runtime="onnx")]
    reader, example = reader_for(releases[0]), example_request(releases[0])
    cases, weights = [Case(_message({"alternatives": []}, None), {})], [float(SPOILT)]
    models = [None, *releases[0].model_names()]
    for size, weight in SIZES.items():
        offers = [_varied(random.choice(example["alternatives"]), at) for at in range(size)]
        body = {"context": example["context"], "alternatives": offers}
        matrix = reader.convert(body).matrix
        for name in models:
            truth = {
                each.version: each.model(name).score(matrix).probabilities for each in releases
            }
            cases.append(Case(_message(body, name), truth))
            weights.append(weight / len(models))
    return cases, weights


def _varied(offer: dict[str, Any], id_: int) -> dict[str, Any]:
    numbers = {key: value for key, value in offer.items() if type(value) in (int, float)}
    return (
        offer
        | {key: round(v * random.uniform(0.8, 1.2), 2) for key, v in numbers.items()}
        | {"id": id_}
    )


def _message(body: dict[str, Any], model: str | None) -> bytes:
    content = msgspec.json.encode(body)
    head = f"POST /rank/{TASK} HTTP/1.1\r\nhost: soak\r\nx-model: {model or ''}\r\n"
    return f"{head}content-length: {len(content)}\r\n\r\n".encode() + content


class Load:
    def __init__(self, port: int, cases: list[Case], weights: list[float]) -> None:
        self.outcomes: Counter[str] = Counter()
        self.seconds: dict[str, list[float]] = {}
        self.doomed_ports: set[int] = set()
        self.old_until = float("inf")
        self._port, self._cases, self._weights = port, cases, weights
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter, float]] = []

    async def send_one(self) -> None:
        (case,) = random.choices(self._cases, self._weights)
        started, port = time.monotonic(), None
        try:
            reader, writer = await self._connection()
            port = writer.get_extra_info("sockname")[1]
            writer.write(case.message)
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)
            body = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            self._idle.append((reader, writer, time.monotonic()))
            outcome = self._judge(case, head, body, started)
        except (OSError, EOFError) as error:
            outcome = "lost with the killed worker" if port in self.doomed_ports else repr(error)
        self.outcomes[outcome] += 1
        self.seconds.setdefault(outcome, []).append(time.monotonic() - started)

    async def _connection(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Some are retired, as a proxy's are, so that a new worker gets its share."""
        while self._idle:
            reader, writer, since = self._idle.pop()
            if not reader.at_eof() and time.monotonic() < since + 30 and random.random() > 0.02:
                return reader, writer
            writer.close()
        return await asyncio.open_connection("127.0.0.1", self._port)

    def _judge(self, case: Case, head: bytes, body: bytes, started: float) -> str:
        status = int(head.split()[1])
        if status == 503 and b"retry-after" in head:
            return "shed"
        if status == 422 and not case.truth:
            return "refused as it should be"
        if status != 200 or not case.truth:
            return f"status {status}"
        answer = msgspec.json.decode(body, type=Answer)
        if answer.version == 1 and started > self.old_until:
            return "from the old release"
        truth = case.truth[answer.version]
        ids = [item.id for item in answer.ranking]
        found = np.array([item.probability for item in answer.ranking])
        whole = sorted(ids) == list(range(len(truth))) and (np.diff(found) <= 0).all()
        return "right" if whole and np.abs(found - truth[ids]).max() <= 1e-5 else "wrong"

    async def capacity(self, seconds: float) -> float:
        """Answers a second, from callers who each wait for theirs."""

        async def caller() -> None:
            while time.monotonic() < end:
                await self.send_one()

        end = time.monotonic() + seconds
        await asyncio.gather(*(caller() for _ in range(48)))
        return (self.outcomes.total() - self.outcomes["shed"]) / (time.monotonic() - end + seconds)

    async def offer(self, rate: float, seconds: float) -> None:
        started, sent = time.monotonic(), 0
        async with asyncio.TaskGroup() as group:
            while (elapsed := time.monotonic() - started) < seconds:
                while sent < rate * elapsed:
                    group.create_task(self.send_one())
                    sent += 1
                await asyncio.sleep(0.005)


async def disturb(server: Any, store: Store, load: Load, seconds: float) -> None:
    await asyncio.sleep(KILL_AT * seconds)
    victim = psutil.Process(server.workers()[0])
    victim.send_signal(signal.SIGSTOP)  # holds its connections still while they are listed
    load.doomed_ports = {each.raddr.port for each in victim.net_connections() if each.raddr}
    victim.kill()
    await asyncio.sleep((PROMOTE_AT - KILL_AT) * seconds)
    await asyncio.to_thread(changes.promote, store, TASK, "2")
    load.old_until = time.monotonic() + PROMOTION_SECONDS


async def watch_memory(server: Any, seconds: float) -> tuple[float, float]:
    """The server's mean megabytes over the tenth of the run before the kill, and over the last."""
    parent, samples = psutil.Process(server.process.pid), []
    for _ in range(100):
        await asyncio.sleep(seconds / 100)
        family = [parent, *parent.children()]
        samples.append(sum(each.memory_info().rss for each in family) / 2**20)
    warm = int(100 * KILL_AT) - 2
    return statistics.mean(samples[warm - 10 : warm]), statistics.mean(samples[-10:])


async def soak(server: Any, store: Store, load: Load, seconds: float) -> bool:
    capacity = await load.capacity(min(20, seconds / 3))
    print(f"capacity {capacity:,.0f} requests a second; offering twice that for {seconds:g} s")
    load.outcomes.clear()
    load.seconds.clear()
    _, _, (warm, last) = await asyncio.gather(
        load.offer(2 * capacity, seconds),
        disturb(server, store, load, seconds),
        watch_memory(server, seconds),
    )
    for outcome, count in load.outcomes.most_common():
        p50, p99 = 1000 * np.percentile(load.seconds[outcome], [50, 99])
        print(f"{count:>10,}  p50 {p50:6.0f} ms  p99 {p99:6.0f} ms  {outcome}")
    print(f"memory {warm:.0f} MB after warm-up, {last:.0f} MB at the end: {last / warm - 1:+.1%}")
    living = len(server.workers())
    print(f"{living} of {WORKERS} workers at the end")
    return load.outcomes.keys() <= OUTCOMES_ALLOWED and last <= 1.1 * warm and living == WORKERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(copy_demo(folder))
        cases, weights = make_cases(store)
        options = "--workers", WORKERS, "--events", Path(folder) / "events.db"
        with serving(store.root, *options) as server:
            held = uvloop.run(soak(server, store, Load(server.port, cases, weights), seconds))
    print("every promise held" if held else "a promise was broken")
    sys.exit(not held)


if __name__ == "__main__":
    main()
