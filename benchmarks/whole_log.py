"""What returning travellers, clicks and item records add, and what they cost on a large log.

python -m benchmarks.whole_log [--parts travellers shop expedia scale] [--models mnl,gbdt]
"""

import argparse
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

import choicerank
from benchmarks.accuracy import SPECS
from benchmarks.resources import COLUMNS, used_by
from benchmarks.tables import SHARED_DATA, print_table
from choicerank.training.simulate.shop import Shop
from tests.shop import trained_shop

Spec = dict[str, Any]
SEARCHES, OFFERS = 30_000, 10


def trained(spec: Spec, table: pd.DataFrame, folder: Path, **options: Any) -> choicerank.Ranker:
    store = tempfile.mkdtemp(dir=folder)
    choicerank.train(spec, data=table, store=store, progress=False, **options)
    return choicerank.load(spec["task"], store=store)


def _panel(name: str) -> tuple[pd.DataFrame, Spec]:
    """A long table, in which a choice's time is the share of its user's choices before it."""
    table = pd.read_csv(SHARED_DATA / f"{name}.csv.gz")
    if name == "cracker":
        numeric = ["disp", "feat", "price"]
        table = pd.wide_to_long(table, numeric, "rownames", "alt", ".", r"\w+").reset_index()
        table = table.rename(columns={"id": "person", "rownames": "task"})
        table = table.assign(chosen=table.choice == table.alt, brand=table.alt)
    else:
        brands, numeric = list(table.columns[3:7]), list(table.columns[7:-1])
        table["brand"] = table[brands].idxmax(axis=1).where(table.alt < 5, "none")
    by_person = table.groupby("person").task
    table["time"] = (by_person.rank(method="dense") - 1) / by_person.transform("nunique")
    data = {"set_id": ["person", "task"], "alternative_id": "alt", "choice": "chosen"}
    return table, {
        "task": name,
        "data": data | {"time": "time", "test_from": 0.75},
        "alternatives": {"numeric": numeric, "categorical": ["brand"]},
    }


def travellers(folder: Path, **options: Any) -> None:
    rows = []
    for name in "cracker", "camera":
        table, spec = _panel(name)
        plain = trained(spec, table, folder, **options)
        with_user = spec | {"data": spec["data"] | {"user": "person"}}
        personal, is_late = trained(with_user, table, folder, **options), table.time >= 0.75
        strangers = table[is_late].assign(person=table.groupby(["person", "task"]).ngroup())
        predicted = (
            plain.predict(strangers),
            personal.predict(strangers),
            personal.predict(table).loc[strangers.index],
        )
        chosen = strangers.chosen == 1
        rows.append([name, *(f"{-np.log(p.probability[chosen]).mean():.3f}" for p in predicted)])
    print_table(["NLL", "trained with no history", "as a stranger", "with their history"], rows)


def prepared(shop: Shop) -> pd.DataFrame:
    """What a team would make of the raw log: flat, joined, and with the match worked out."""
    parts, key = [], ["search_id", "hotel_id"]
    for block in shop.blocks():
        table, events = block.table(), shop.events(block)
        rows = pd.MultiIndex.from_frame(table[key])
        had = {
            kind: rows.isin(pd.MultiIndex.from_frame(each[key]))
            for kind, each in events.groupby("type")
        }
        marks = {"booked": had["booking"] & ~had["cancel"], "clicked": had["click"]}
        parts.append(table.assign(**marks, is_loyal=table.chain == table.loyalty))
    return pd.concat(parts, ignore_index=True)


def prepared_spec(*more: str, items: bool) -> Spec:
    numeric = "price stars distance_km review_score free_cancellation rooms is_loyal"
    ids = {"set_id": "search_id", "alternative_id": "hotel_id", "user": "customer"}
    marks = {"choice": "booked", "clicks": "clicked", "position": "position"}
    return {
        "task": "prepared",
        "data": ids | marks | {"time": "searched_at"},
        "alternatives": {
            "numeric": [*numeric.split(), *more],
            "categorical": ["chain", "style"],
            "lists": {"amenities": "|"},
            "price": "price",
            "items": ["hotel_id"] if items else [],
        },
        "context": {
            "numeric": ["nights", "guests"],
            "categorical": ["city", "traveller"],
            "dates": ["check_in"],
        },
    }


def shop(folder: Path, **options: Any) -> None:
    raw = trained_shop(folder, SEARCHES, OFFERS, options["seed"], **options)
    table = prepared(Shop(SEARCHES, OFFERS, options["seed"]))
    ranker = choicerank.load("stays", store=raw.store)
    predicted = {"the raw log, with no edit": ranker.predict(raw.log, outcomes=raw.events)}
    for name, spec in {
        "a table prepared for it": prepared_spec(items=True),
        "that table without item records": prepared_spec(items=False),
        "that table with the hidden quality": prepared_spec("hidden_quality", items=False),
    }.items():
        predicted[name] = trained(spec, table, folder, **options).predict(table)
    is_late = table.search_id.to_numpy() > 0.85 * SEARCHES  # all in the test period
    truth = table.true_probability.to_numpy()[is_late]
    rows = [
        [name, f"{truth @ np.log(truth / each.probability[is_late]) / truth.sum():.3f}"]
        for name, each in predicted.items()
    ]
    print_table(["the simulated shop, trained on", "KL from the truth"], rows)


def expedia(folder: Path, **options: Any) -> None:
    spec, rows = tomllib.loads((SPECS / "expedia_3k.toml").read_text()), []
    spec["data"]["path"] = str(SHARED_DATA / "expedia_3k.csv.gz")
    whole = spec | {
        "data": spec["data"] | {"clicks": "click_bool"},
        "alternatives": spec["alternatives"] | {"items": ["prop_id"]},
    }
    for name, each in {"bookings alone": spec, "with clicks and items": whole}.items():
        result = choicerank.train(each, store=folder, progress=False, **options)
        assert result
        found = result.metrics[result.default_model]
        rows.append([name, f"{found['nll']:.3f}", f"{found['mrr']:.3f}"])
    print_table(["expedia_3k", "NLL", "MRR"], rows)


def scale(folder: Path, seed: int, models: str | None) -> None:
    (spec := folder / "spec.toml").write_text(tomli_w.dumps(prepared_spec(items=True)))
    rows, file = [], folder / "large.parquet"
    for count in 1_000_000, 10_000_000:
        prepared(Shop(count // OFFERS, OFFERS, seed)).to_parquet(file)
        chosen = [f"--models={models}"] if models else []
        used = used_by("train", spec, "--data", file, "--store", folder / "store", *chosen)
        rows.append([f"{count:,}", *used.cells()])
    print_table([f"rows, with users and items; {models or 'all models'}", *COLUMNS], rows)


def main() -> None:
    parts: dict[str, Any] = {each.__name__: each for each in (travellers, shop, expedia, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models")
    parser.add_argument("--seed", type=int, default=200)
    asked = parser.parse_args()
    for name in asked.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), seed=asked.seed, models=asked.models)


if __name__ == "__main__":
    main()
