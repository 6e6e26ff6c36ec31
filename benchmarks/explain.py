"""What /compare and /explain cost on the demo, and what a flood of /explain does to /rank.

python -m benchmarks.explain [--seconds 10]
"""

import argparse
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import psutil

from tests.servers import serving

TASK = "itinerary"
FLOODERS = 16


def search(example: dict[str, Any], size: int) -> dict[str, Any]:
    chance = random.Random(0)
    offers = [dict(chance.choice(example["alternatives"]), id=at) for at in range(size)]
    for offer in offers:
        offer["totalPrice"] *= chance.uniform(0.7, 1.5)
    return example | {"alternatives": offers}


def cpu_cost(server: Any, route: str, body: dict[str, Any]) -> str:
    """The worker's CPU time for a request, which other work on the machine hardly moves."""
    worker = psutil.Process(server.workers()[0])
    before, requests, deadline = sum(worker.cpu_times()[:2]), 0, time.monotonic() + 1
    while time.monotonic() < deadline:
        response = server.client.post(f"/{route}/{TASK}", json=body)
        requests += 1
    milliseconds = 1000 * (sum(worker.cpu_times()[:2]) - before) / requests
    return f"{milliseconds:.0f} ms" if response.is_success else f"refused ({response.status_code})"


def flood(url: str, body: dict[str, Any], deadline: float) -> Counter[int]:
    statuses = Counter[int]()
    with httpx.Client(timeout=120, trust_env=False) as client:
        while time.monotonic() < deadline:
            response = client.post(f"{url}/explain/{TASK}", json=body)
            statuses[response.status_code] += 1
            time.sleep(0 if response.is_success else 0.1)
    return statuses


def rank_latency(server: Any, body: dict[str, Any], deadline: float) -> str:
    seconds, failures = [], 0
    while (started := time.monotonic()) < deadline:
        failures += not server.client.post(f"/rank/{TASK}", json=body).is_success
        seconds.append(time.monotonic() - started)
        time.sleep(0.005)
    cuts = statistics.quantiles(seconds, n=100)
    return (
        f"median {1000 * cuts[49]:.1f} ms, 99th percentile {1000 * cuts[98]:.1f} ms, "
        f"{failures} of {len(seconds)} failed"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of each /rank measurement")
    seconds = parser.parse_args().seconds
    with serving(None, "--runtime", "onnx") as server:
        tasks = server.client.get("/playground/tasks").json()["tasks"]
        example = next(task["example"] for task in tasks if task["name"] == TASK)
        print("| offers | `/compare`, all models | `/explain`, one offer | `/explain`, all |")
        print("|---|---|---|---|")
        for size in (5, 25, 50, 200):
            body = search(example, size)
            asked = [("compare", body), ("explain", body | {"top_k": 1}), ("explain", body)]
            print(f"| {size} | {' | '.join(cpu_cost(server, *each) for each in asked)} |")

        body = search(example, 25)
        print("\n/rank alone:", rank_latency(server, body, time.monotonic() + seconds))
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(FLOODERS) as pool:
            floods = [pool.submit(flood, server.url, body, deadline) for _ in range(FLOODERS)]
            print(
                f"/rank beside {FLOODERS} callers of /explain:",
                rank_latency(server, body, deadline),
            )
        print("/explain statuses:", dict(sum((each.result() for each in floods), Counter[int]())))


if __name__ == "__main__":
    main()
