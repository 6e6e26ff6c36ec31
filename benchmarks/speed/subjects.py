"""Releases and requests to time."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

import choicerank
from benchmarks.accuracy import SPECS
from choicerank.service.experiments.live import changes
from choicerank.service.scoring.engine.demand import DEMAND_FILE
from choicerank.service.scoring.release.loader import Release, read_manifest
from choicerank.service.scoring.release.manifest import seal
from choicerank.service.scoring.release.schema import Feature, Schema, Summary
from choicerank.service.scoring.release.store import DEMO_STORE, Store
from choicerank.training.fit.lineup import SMALL_ROWS

DEMO = Release(DEMO_STORE / "itinerary" / "1", runtime="onnx")
_NUMBER = Summary(0, 25, 50, 75, 100, whole=False)
WIDE = Schema(
    alternatives=tuple(Feature(name=f"x{at}", kind="numeric", summary=_NUMBER) for at in range(80)),
    context=tuple(
        Feature(name=f"c{at}", kind="categorical", levels=tuple("abcdefgh")) for at in range(20)
    ),
)


def table(schema: Schema, sizes: np.ndarray, seed: int = 0) -> pd.DataFrame:
    """Simulated sets, with each field drawn from the range or the levels that the schema gives."""
    random, sets = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(sets)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    columns = {"set": sets, "id": place, "choice": place == random.integers(sizes)[sets]}
    columns |= {each.name: _values(each, len(sets), random) for each in schema.alternatives}
    columns |= {each.name: _values(each, len(sizes), random)[sets] for each in schema.context}
    return pd.DataFrame(columns)


def _values(feature: Feature, count: int, random: np.random.Generator) -> np.ndarray:
    if feature.kind == "date":
        return np.datetime_as_string(np.datetime64("2007-04-01") + random.integers(40, size=count))
    if summary := feature.summary:
        quantiles = [summary.minimum, summary.low, summary.median, summary.high, summary.maximum]
        values = np.interp(random.uniform(0, 4, count), range(5), quantiles)
        return values.round().astype(int) if summary.whole else values.round(2)
    levels = list(feature.levels)
    if feature.kind == "list":
        levels = [feature.separator.join(random.choice(levels, 3)) for _ in range(500)]
    return random.choice(levels, count)


def requests(schema: Schema, size: int, count: int = 1) -> list[dict[str, Any]]:
    context = [each.name for each in schema.context]
    own = [each.name for each in schema.alternatives]
    return [
        {
            "context": rows[context].head(1).to_dict("records")[0],
            "alternatives": rows[own].assign(id=rows.id.map("offer-{}".format)).to_dict("records"),
        }
        for _, rows in table(schema, np.full(count, size), seed=size).groupby("set")
    ]


def spec_for(task: str, schema: Schema) -> dict[str, Any]:
    def section(features: tuple[Feature, ...]) -> dict[str, Any]:
        return {
            "numeric": [each.name for each in features if each.kind == "numeric"],
            "categorical": [each.name for each in features if each.kind == "categorical"],
            "lists": {each.name: each.separator for each in features if each.kind == "list"},
            "cyclic": {each.name: each.period for each in features if each.period},
            "monotone": {each.name: each.monotone for each in features if each.monotone},
        }

    return {
        "task": task,
        "data": {"set_id": "set", "alternative_id": "id", "choice": "choice"},
        "alternatives": section(schema.alternatives),
        "context": {key: names for key, names in section(schema.context).items() if names},
    }


def prepare(folder: Path) -> Store:
    """The demos; `hotel_rooms` with the default that it gets; and two tasks of made-up choices.

    `large` has the itinerary demo's fields and single networks, as large data gets. `wide` has 100.
    """
    store = Store(folder / "store")
    store.root.mkdir(parents=True, exist_ok=True)
    for task in {"itinerary", "stays"} - set(store.tasks()):
        shutil.copytree(DEMO_STORE / task, store.root / task)
    if "hotel_rooms" not in store.tasks():
        choicerank.train(SPECS / "hotel_rooms.toml", store=store.root)
    if "shares_only" not in store.tasks():
        _without_demand(store)
    for task, schema in (("large", DEMO.schema), ("wide", WIDE)):
        if task not in store.tasks():
            data = table(schema, np.full(SMALL_ROWS // 5, 6))
            models = ["dcm", "distilled"] if task == "wide" else ["mnl", "pcmc", "hnet"]
            options: dict[str, Any] = {"models": models, "max_epochs": 1, "test_share": 0.05}
            choicerank.train(spec_for(task, schema), data=data, store=store.root, **options)
            changes.promote(store, task, models[-1], force=True)
    return store


def _without_demand(store: Store) -> None:
    folder = store.root / "shares_only" / "1"
    shutil.copytree(store.folder("stays", 1), folder, ignore=lambda *_: [DEMAND_FILE])
    seal(folder, replace(read_manifest(folder), task="shares_only"))
