"""A release of the simulated shop, drafted and trained with no edit."""

from types import SimpleNamespace

import msgspec

import choicerank
from choicerank.training.simulate.files import write_shop
from choicerank.training.simulate.shop import Shop
from tests.service.experiments.helpers import cli

CONTEXT = "city", "check_in", "nights", "guests", "traveller", "loyalty"


def trained_shop(folder, searches=6000, alternatives=10, **options):
    shop = Shop(searches, alternatives)
    write_shop(shop, folder)
    log, events, spec = folder / "searches.jsonl", folder / "events.csv", folder / "stays.toml"
    cli("init", log, "--outcomes", events, "--task", "stays", "--output", spec)
    options = {"models": ["mnl", "gbdt"], "progress": False} | options
    result = choicerank.train(spec, store=folder / "store", **options)
    records = msgspec.json.Decoder().decode_lines(log.read_bytes())
    return SimpleNamespace(
        shop=shop,
        store=folder / "store",
        spec=spec,
        log=log,
        events=events,
        records=records,
        result=result,
    )


def request_of(record, **more):
    context = {name: record[name] for name in CONTEXT}
    return {"context": context, "alternatives": record["offers"]} | more
