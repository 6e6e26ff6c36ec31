"""A release of the simulated shop, drafted and trained with no edit."""

# mypy: ignore-errors
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd

import choicerank
from choicerank.training.simulate.files import write_shop
from choicerank.training.simulate.shop import Shop
from tests.service.experiments.helpers import cli

CONTEXT = "city", "check_in", "nights", "guests", "traveller", "loyalty"


@dataclass
class TrainedShop:
    shop: Shop
    store: Path
    spec: Path
    log: Path
    events: Path
    result: object

    def __post_init__(self):
        self.records = msgspec.json.Decoder().decode_lines(self.log.read_bytes())
        kinds = pd.read_csv(self.events).groupby("type")
        of = {kind: set(zip(rows.search_id, rows.hotel_id, strict=True)) for kind, rows in kinds}
        kept = of["booking"] - of["cancel"]
        self.bookings = [
            (record, offer)
            for record in self.records
            for offer in record["offers"]
            if (record["search_id"], offer["hotel_id"]) in kept
        ]

    def histories(self, before="9999"):
        found = defaultdict(list)
        for record, offer in self.bookings:
            if record["searched_at"] < before:
                found[record["customer"]].append(offer | {"time": record["searched_at"]})
        return found


def trained_shop(folder, searches=6000, alternatives=10, shop_seed=0, **options):
    shop = Shop(searches, alternatives, shop_seed)
    write_shop(shop, folder)
    log, events, spec = folder / "searches.jsonl", folder / "events.csv", folder / "stays.toml"
    cli("init", log, "--outcomes", events, "--task", "stays", "--output", spec)
    options = {"models": ["mnl", "gbdt"], "progress": False} | options
    result = choicerank.train(spec, store=folder / "store", **options)
    return TrainedShop(shop, folder / "store", spec, log, events, result)


def request_of(record, **more):
    context = {name: record[name] for name in CONTEXT}
    return {"context": context, "alternatives": record["offers"]} | more
