"""A log as flight feeds write it: fares inside arrays and as text, durations and clock times."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import choicerank
from choicerank.service.scoring.errors import InputError
from tests.service.experiments.helpers import cli

SEARCHES, SIZE = 400, 5
RANDOM = np.random.default_rng(0)
FARES = RANDOM.uniform(80, 300, (SEARCHES, SIZE)).round(2)
MINUTES, LEAVES = RANDOM.integers(60, 600, FARES.shape), RANDOM.integers(300, 1400, FARES.shape)
BOOKED = (RANDOM.gumbel(size=FARES.shape) - FARES / 40 - MINUTES / 150).argmax(1)


def offers(search):
    return [
        {
            "offerId": f"{search}-{at}",
            "legs": [{"duration": "PT{}H{}M".format(*divmod(MINUTES[search, at], 60))}],
            "departure": "{:02}:{:02}".format(*divmod(LEAVES[search, at], 60)),
            "fares": [{"total": {"amount": f"{FARES[search, at]:.2f}"}}],
        }
        for at in range(SIZE)
    ]


def trained(folder, *arguments):
    cli("init", *arguments, "--task", "air", "--output", folder / "air.toml")
    choicerank.train(folder / "air.toml", store=folder, models=["mnl"], progress=False)
    drafted = tomllib.loads((folder / "air.toml").read_text())["alternatives"]
    return drafted, choicerank.load("air", store=folder)


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    lines = (json.dumps({"search": f"s{at}", "results": offers(at)}) for at in range(SEARCHES))
    (folder / "log.jsonl").write_text("\n".join(lines))
    bookings = [(f"s{search}", f"{search}-{at}") for search, at in enumerate(BOOKED)]
    pd.DataFrame(bookings, columns=["search", "offer"]).to_csv(folder / "out.csv", index=False)
    return trained(folder, folder / "log.jsonl", "--outcomes", folder / "out.csv")


def test_the_draft_finds_the_fare_and_the_minutes(nested):
    drafted, _ = nested
    assert drafted["price"] == "fares_0_total_amount"
    assert drafted["units"] == {"departure": "minutes", "legs_0_duration": "minutes"}
    assert drafted["cyclic"] == {"departure": 1440}


def test_the_logs_own_offers_rank_as_their_plain_numbers_do(nested):
    plain = {"fares_0_total_amount": FARES, "legs_0_duration": MINUTES, "departure": LEAVES}
    flat = [{"id": f"0-{at}"} | {k: v[0, at] for k, v in plain.items()} for at in range(SIZE)]
    assert nested[1].rank(offers(0)) == nested[1].rank(flat)


def test_a_computed_price_has_an_elasticity(nested):
    explained = nested[1].explain(offers(0), ids=["0-0"])["explanations"][0]
    truth = -FARES[0, 0] / 40 * (1 - explained["probability"])
    assert explained["elasticity"]["own"] == pytest.approx(truth, rel=0.4)


def test_a_policy_reaches_into_arrays(nested):
    by_name, by_path = ({"maximize": f} for f in ("fares_0_total_amount", "fares[0].total.amount"))
    for search in range(10):
        page = nested[1].rank(offers(search), policy=by_path)
        assert page == nested[1].rank(offers(search), policy=by_name)


@pytest.mark.parametrize("amount", ["dear", "PT2H", "1,209.62"])
def test_a_wrong_amount_is_named_by_its_path(nested, amount):
    spoilt = offers(0)
    spoilt[2]["fares"][0]["total"]["amount"] = amount
    with pytest.raises(InputError, match=r"alternatives\[2\].* at fares\[0\]\.total\.amount"):
        nested[1].rank(spoilt)


def test_a_flat_table_reads_minutes_too(tmp_path):
    rows = [
        {"search": search, "booked": int(at == BOOKED[search]), "price": FARES[search, at]}
        | {"duration": each["legs"][0]["duration"], "departure": each["departure"]}
        for search in range(SEARCHES)
        for at, each in enumerate(offers(search))
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "log.csv", index=False)
    _, ranker = trained(tmp_path, tmp_path / "log.csv")
    numbers = pd.DataFrame(rows[:SIZE]).assign(duration=MINUTES[0], departure=LEAVES[0])
    ranked = ranker.rank([row | {"id": at} for at, row in enumerate(rows[:SIZE])])
    expected = ranker.predict(numbers).probability.tolist()
    assert {each.id: each.probability for each in ranked} == pytest.approx(
        dict(enumerate(expected))
    )
