"""`retrain`, `health` and interleaving, on simulated sites whose truth is known.

python -m benchmarks.upkeep [--parts weeks promotions alarms interleaving scale]
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import choicerank
from benchmarks.resources import COLUMNS, used_by
from benchmarks.tables import print_table
from choicerank.service.experiments.analysis.health import check_health
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.live.state import open_live
from choicerank.service.scoring.decisions.interleaving import interleave
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.store import Store
from choicerank.training.simulate.shop import Shop
from tests import site
from tests.service.experiments.helpers import cli

WEEK, SEARCHES_A_WEEK, RUNS = 7 * 86_400, 6000, 10


class Site:
    """A logit that was trained on 3,000 bookings under the old tastes, and an empty event log."""

    def __init__(self, folder: Path, seed: int) -> None:
        shutil.rmtree(folder)
        folder.mkdir()
        self.random = np.random.default_rng(seed)
        self.spec, self.store, self.events = (folder / n for n in ("a.toml", "store", "a.db"))
        site.bookings(self.random, 3000).to_csv(folder / "old.csv", index=False)
        self.spec.write_text(tomli_w.dumps(site.spec(folder / "old.csv")))
        choicerank.train(self.spec, store=self.store, models=["mnl"], progress=False)

    def serve(self, weeks_ago: float, count: int = SEARCHES_A_WEEK, **options: Any) -> None:
        start = time.time() - weeks_ago * WEEK
        site.log_traffic(self.events, self.store, self.random, count, start, **options)

    def retrain(self) -> bool:
        options = "--events", self.events, "--store", self.store, "--promote", "--json"
        return bool(json.loads(cli("retrain", self.spec, *options))["promoted"])

    def divergence(self) -> float:
        return float(site.divergence(choicerank.load("trips", store=self.store), site.NEW))


def weeks(folder: Path, seed: int) -> None:
    """Tastes move during the first four weeks. The reference has as many bookings as the rest."""
    live = Site(folder, seed)
    found = {"never retrained": live.divergence()}
    for week in range(1, 9):
        live.serve(9 - week, tastes=site.OLD + min(1, week / 4) * (site.NEW - site.OLD))
        live.retrain()
    found["retrained weekly"] = live.divergence()
    fresh, store = site.bookings(live.random, 5 * SEARCHES_A_WEEK // 2, site.NEW), folder / "fresh"
    choicerank.train(site.spec(), data=fresh, store=store, models=["mnl"], progress=False)
    found["fitted on the new tastes alone"] = site.divergence(
        choicerank.load("trips", store=store), site.NEW
    )
    print_table(["after eight weeks", "KL"], [[name, f"{kl:.4f}"] for name, kl in found.items()])


def promotions(folder: Path, seed: int) -> None:
    faults: dict[str, Callable[[Array], Array] | None] = {
        "unchanged tastes": None,
        "feedback at random": lambda shares: np.arange(len(shares)) % site.SIZE,
        "feedback that always names the first offer": lambda shares: shares.argmax(1),
    }
    counts = dict.fromkeys(faults, 0)
    for run in range(RUNS):
        live = Site(folder, seed + run)
        first = shutil.copytree(live.store, folder / "first")
        for name, choose in faults.items():
            live.events = folder / f"{name}.db"
            live.store = shutil.copytree(first, folder / name)
            live.serve(2, choose=choose)
            counts[name] += live.retrain()
    print_table(["a week of", f"promoted, of {RUNS}"], [[n, str(c)] for n, c in counts.items()])


def alarms(folder: Path, seed: int) -> None:
    live, raised = Site(folder, seed), 0
    release, _ = open_live(Store(live.store), "trips")
    for run in range(10 * RUNS):
        live.events = folder / f"{run}.db"
        live.serve(0.5, 4000, booked=0.1)
        with closing(Database.existing(str(live.events))) as database:
            raised += bool(check_health(database, release, WEEK).findings)
    print(f"`health` raised an alarm in {raised} of {10 * RUNS} runs of unchanged traffic.\n")


def interleaving(_: Path, seed: int) -> None:
    """From the true chances: for one power, users go as a vote's variance over its squared mean."""
    random, rows = np.random.default_rng(seed), []
    searches = Shop(20_000, 20, seed).searches(np.arange(20_000))
    shape = searches.utility.shape
    seen = searches.utility + random.normal(0, 0.8, shape)
    for noise in 0.3, 0.6, 1.2:
        orders = (-seen).argsort(1), (-seen + random.normal(0, noise, shape)).argsort(1)
        better, worse = (searches.chances(each).sum(1).mean() for each in orders)
        split = 2 * (better * (1 - better) + worse * (1 - worse)) / (better - worse) ** 2
        votes = np.zeros(2)
        for leader in 0, 1:
            mixed = [interleave(pair, shape[1], leader) for pair in zip(*orders, strict=True)]
            order, credits = map(np.array, zip(*mixed, strict=True))
            chances, by_place = searches.chances(order), np.take_along_axis(credits, order, 1)
            votes += [chances[by_place == arm].sum() / (2 * shape[0]) for arm in (0, 1)]
        interleaved = votes.sum() / (votes[0] - votes[1]) ** 2 - 1
        rows.append([f"{better / worse - 1:+.1%}", f"{split / interleaved:.1f}"])
    print_table(["lift in conversion", "users of an A/B test, against interleaving"], rows)


def scale(folder: Path, seed: int) -> None:
    live = Site(folder, seed)
    choicerank.train(live.spec, store=live.store, models=["mnl"], seed=1, progress=False)
    for part in range(20):
        live.serve(1.9 - part / 11, 50_000, booked=0.05)
    where = "trips", "--events", live.events, "--store", live.store
    commands = {"health": ["--since=14d"], "evaluate": ["--against=2"]}
    rows = [[name, *used_by(name, *where, *more).cells()] for name, more in commands.items()]
    print_table(["a million logged searches", *COLUMNS], rows)


def main() -> None:
    parts = {each.__name__: each for each in (weeks, promotions, alarms, interleaving, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seed", type=int, default=200)
    asked = parser.parse_args()
    for name in asked.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), asked.seed)


if __name__ == "__main__":
    main()
