"""What logging a ranking costs, and how long a report and an export take as the log grows.

python -m benchmarks.event_log [RANKINGS]
"""

import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from choicerank.service.experiments.analysis.experiment import analyse
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.export import export
from choicerank.service.experiments.events.log import EventLog
from choicerank.service.experiments.events.records import Feedback
from choicerank.service.experiments.live.assignment import Arm, Assigner, Experiment, next_stage
from choicerank.service.experiments.live.state import open_live
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import DEMO_STORE, Store
from choicerank.service.scoring.requests.example import example_request

OFFERS = 25
BOOKED = 0.02
EXPERIMENT = Experiment(
    id=1,
    name="benchmark",
    salt="benchmark",
    arms=(Arm("mnl", 1, "mnl"), Arm("hnet", 1, "hnet")),
    stages=(next_stage([1, 1], 0),),
    window=86400,
)


def bodies(release: Release, count: int) -> Iterator[bytes]:
    """Every number differs, so these compress worse than real searches do."""
    example = example_request(release)
    for _ in range(count):
        offers = [
            {
                name: round(value * random.uniform(0.5, 1.5), 1)
                if type(value) in (int, float)
                else value
                for name, value in random.choice(example["alternatives"]).items()
            }
            | {"id": f"offer-{number}"}
            for number in range(OFFERS)
        ]
        yield json.dumps(example | {"alternatives": offers}, separators=(",", ":")).encode()


@contextmanager
def timed(what: str, count: int) -> Iterator[None]:
    started = time.process_time()
    yield
    seconds = time.process_time() - started
    print(f"{what:<9}{seconds:7.2f} s of CPU, {1e6 * seconds / count:7.1f} µs each of {count:,}")


def main(rankings: int, folder: Path) -> None:
    random.seed(0)
    release, _ = open_live(Store(DEMO_STORE), "itinerary")
    requests, ids = list(bodies(release, 1000)), [f"offer-{at}" for at in range(OFFERS)]
    shares = np.random.default_rng(0).dirichlet(np.ones(OFFERS), len(requests))
    path, assigner, booked = folder / "events.db", Assigner(EXPERIMENT), []

    with timed("rankings", rankings), closing(EventLog(str(path))) as log:
        for number in range(rankings):
            user, at = b"%d" % (number // 3), number % len(requests)
            _, placement = assigner.assign(user)
            request_id = log.record(
                ("itinerary", "mnl", 1),
                requests[at],
                ids,
                shares[at],
                user_id=user,
                placement=placement,
                seconds=1e-4,
            )
            if random.random() < BOOKED:
                booked.append(request_id)
            while number - log.written - log.dropped > 4000:  # no server ranks this fast
                time.sleep(0.01)
    with timed("feedback", len(booked)), closing(EventLog(str(path))) as other:
        for request_id in booked:
            other.feedback(Feedback(request_id, random.choice(ids), 100))
    with closing(Database.existing(str(path))) as database:
        with timed("report", rankings):
            analyse(database, "itinerary", EXPERIMENT)
        with timed("export", rankings):
            export(database, release, folder / "export")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    stored = path.stat().st_size / rankings
    print(f"{log.dropped} dropped; {stored:,.0f} bytes stored for {len(requests[0]):,} sent")
    print(f"{peak:,.0f} MB of memory at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(scratch))
