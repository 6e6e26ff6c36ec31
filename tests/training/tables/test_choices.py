import json

import numpy as np
import pandas as pd
import pytest

from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec
from tests.training.tables.tables import contents, encoded, load, searches, spec_keys


def changed(row, **values):
    frame = searches().astype(dict.fromkeys(values, object))
    for name, value in values.items():
        frame.loc[row, name] = value
    return frame


def test_a_table_and_a_request_give_one_matrix():
    frame = searches()
    sets = encoded(load(frame))
    for at, (_, rows) in enumerate(frame.groupby("search_id")):
        offers = json.loads(rows.rename(columns={"offer": "id"}).to_json(orient="records"))
        matrix = (
            RequestReader(sets.schema)
            .convert({"context": offers[0], "alternatives": offers})
            .matrix
        )
        np.testing.assert_array_equal(sets.matrices(np.array([at]))[0], matrix)


def test_sets_may_be_scattered_through_the_file():
    frame = searches()
    scattered = frame.sort_values(["offer", "price"])
    assert contents(load(scattered)) == contents(load(frame))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (changed(9, price="cheap"), "row 9: price is 'cheap', which is not a number"),
        (changed(9, price=np.inf), "row 9: price is 'inf', but a number must be finite"),
        (changed(9, city="Rome"), r"city varies within search_id 002 \(rows 8 and 9\)"),
        (changed(9, check_in="2020-01-01"), "check_in varies within search_id 002"),
        (changed(9, offer="H3"), r"offer H3 appears twice in search_id 002 \(rows 9 and 11\)"),
        (changed(9, search_id=" "), "row 9: search_id is ' ', but every row needs one"),
        (changed(9, booked=-1), "row 9: booked is '-1', but a choice is"),
        (changed(9, booked=0.5), "row 9: booked is '0.5', but a choice is"),
        (searches().assign(booked=0), "no set has a choice in booked"),
        (searches().drop(columns="chain"), "has no column 'chain'"),
    ],
)
def test_bad_input_is_named(frame, message):
    with pytest.raises(InputError, match=message):
        load(frame)


def test_an_oversized_set_is_refused():
    with pytest.raises(LimitError, match="search_id 000 has 2,001 alternatives"):
        load(searches(1, 2001))


def test_whatever_is_skipped_is_counted():
    frame = searches().assign(live=1, on_sale=True)
    frame.loc[frame.search_id.isin(["003", "010"]), "booked"] = 0
    frame.loc[frame.search_id == "020", "live"] = 0
    frame.loc[frame.index[frame.booked == 0][:2], ["on_sale", "price"]] = False, np.inf
    choices = load(frame, keep={"live": [1]}, available="on_sale")
    assert choices.notes == [
        "Left out 4 rows whose live is not under data.keep.",
        "Left out 2 unavailable alternatives.",
        "Skipped 2 of 59 sets with no choice: search_id 003, 010.",
    ]
    assert (len(choices), len(choices.counts)) == (57, 57 * 4 - 2)


def test_a_choice_may_be_a_count_and_a_set_may_have_several():
    frame = searches().assign(booked=[0, 3, 0, 500] * 60, offer=list("abcd") * 60)
    assert encoded(load(frame)).counts[:4].tolist() == [0, 3, 0, 500]


def test_the_schema_comes_from_training_sets_alone():
    frame = searches()
    later = frame.search_id >= "040"
    frame.loc[later, ["chain", "price", "city"]] = "Newcomer", np.nan, None
    choices = load(frame)
    price, review, chain, _, city, _ = (schema := choices.fit_schema(np.arange(40))).features
    assert (price.optional, review.optional, city.optional) == (False, True, False)
    assert price.summary.median == pytest.approx(frame.price[~later].median())
    assert set(chain.levels) == {"na", "ibis", "mövenpick"}
    assert not choices.encode(schema).alternative_columns[2][later].any()


def test_a_level_needs_three_sets_and_a_frequent_gap_is_one():
    frame = searches()
    frame.loc[:7, "chain"] = "in two sets"
    frame.loc[[8, 12, 16], "chain"] = "in three sets"
    frame.loc[[9, 13, 17], "chain"] = None
    chain = encoded(load(frame)).schema.alternatives[2]
    assert chain.levels[3:] == ("", "in three sets")
    assert chain.optional


def test_vocabularies_are_bounded():
    frame = searches(1200)
    names = [f"v{row % 1500}" for row in frame.index]
    _, _, chain, extras = encoded(load(frame.assign(chain=names, extras=names))).schema.alternatives
    assert (len(chain.levels), len(extras.levels)) == (1000, 128)


def test_groups_and_times_are_by_set():
    frame = searches().assign(user=np.repeat(np.arange(60) // 3, 4))
    choices = load(frame, group="user", time="check_in", test_from="2024-03-21")
    assert choices.groups.tolist() == (np.arange(60) // 3).tolist()
    assert choices.held_out.tolist() == (np.arange(60) % 28 >= 20).tolist()
    with pytest.raises(InputError, match="test_from: must be a date"):
        assert load(frame, time="check_in", test_from=5).held_out
    with pytest.raises(InputError, match="offer varies within"):
        load(frame, group="offer")


def test_display_order_is_a_pull_or_a_feature():
    frame = searches().assign(position=[3, 0, 2, 1] * 60)
    as_pull = encoded(load(frame, position="position"))
    assert as_pull.positions[:4].tolist() == as_pull.listed[:4].tolist() == [4, 1, 3, 2]
    keys = spec_keys(position="position")
    keys["alternatives"]["numeric"].append("position")
    as_feature = encoded(load_choices(load_spec(keys), frame))
    assert as_feature.positions is None
    assert as_feature.listed[:4].tolist() == [4, 1, 3, 2]
    assert encoded(load(frame)).listed[:4].tolist() == [0, 1, 2, 3]


def test_the_fingerprint_follows_the_values():
    assert load(searches()).fingerprint != load(changed(9, price=1.0)).fingerprint


def test_ids_keep_their_type_and_default_to_places():
    frame = searches().assign(search_id=np.repeat(np.arange(60) * 10**15, 4))
    choices = load(frame, alternative_id=None)
    assert choices.set_ids.tolist() == pd.unique(frame.search_id).tolist()
    assert choices.alternative_ids[:5].tolist() == [1, 2, 3, 4, 1]
