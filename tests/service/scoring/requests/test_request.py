import json
from datetime import date
from decimal import Decimal

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from choicerank.service.scoring.decisions.ranking import Arranger
from choicerank.service.scoring.engine.model import Scored
from choicerank.service.scoring.engine.prices import PriceLimits
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import column_encoder, level_of, levels_in
from choicerank.service.scoring.requests.request import RequestReader
from tests.service.api.known import SCHEMA, request

reader = RequestReader(SCHEMA, max_alternatives=5)


def read(body):
    return reader.read(json.dumps(body).encode())


def offer(**fields):
    return request() | {"alternatives": [{"id": "a", "price": 1}, {"id": "b", "price": 2} | fields]}


def test_fields_land_in_their_columns():
    body = offer(airline=" Af", legroom=31, perks=["bag"])
    body["context"] = {"departs": "1970-01-03T12:00", "origin": "cdg"}
    choice = read(body | {"top_k": 1})
    assert (choice.ids, choice.top_k) == (["a", "b"], 1)
    np.testing.assert_equal(choice.matrix, [[1, 3, np.nan, 0, 0, 2, 2.5], [2, 1, 31, 0, 1, 2, 2.5]])


@pytest.mark.parametrize(("level", "code"), [(3, 2), (3.0, 2), ("3", 2), ("XX", 0), (None, 3)])
def test_a_category_has_many_spellings(level, code):
    assert read(offer(airline=level)).matrix[1, 1] == code


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        (offer(price="12"), "alternatives[1].price", "expected a number"),
        (offer(price=None), "alternatives[1].price", "expected a number"),
        (offer(price=float("nan")), "alternatives[1].price", "finite"),
        (offer(legroom=float("-inf")), "alternatives[1].legroom", "finite"),
        (offer(price=10**400), "alternatives[1].price", "finite"),
        (offer(airline=float("nan")), "alternatives[1].airline", "finite"),
        (offer(airline=["AF"]), "alternatives[1].airline", "expected a category"),
        (offer(id="a"), "alternatives[1].id", "repeats the id of alternatives[0]"),
        (offer(id=None), "alternatives[1].id", "expected"),
        (offer(Airline="AF"), "alternatives[1].airline", "'Airline'"),
        (offer(leg_room=3), "alternatives[1].legroom", "'leg_room'"),
        (offer(legrom=3), "alternatives[1].legroom", "'legrom'"),
        (request() | {"alternatives": [{"id": 1, "Price": 3}]}, "alternatives[0].price", "'Price'"),
        (request() | {"alternatives": [{"id": 1}]}, "alternatives[0].price", "missing"),
        (request(1) | {"context": {}}, "context.origin", "missing"),
        (request(1) | {"context": {"origin": 1, "departs": "soon"}}, "context.departs", "ISO 8601"),
        (request(1, topK=1), "top_k", "'topK'"),
        ({"alternatives": []}, "context", "missing"),
        (request(1, top_k=0), "top_k", ">= 1"),
        ([], "body", "expected object"),
    ],
)
def test_a_mistake_is_named(body, field, cause):
    for attempt in (read, reader.convert):
        with pytest.raises(InputError) as caught:
            attempt(body)
        assert caught.value.field == field
        assert cause in str(caught.value)


@pytest.mark.parametrize(
    "body", [b"", b"{", b'{"a": NaN', b'{"x": "\xff"', b'{"x":' + b"[" * 100_000]
)
def test_what_is_not_json_is_refused(body):
    with pytest.raises(InputError, match=r"not valid JSON|nested too deeply"):
        reader.read(body)


@given(
    st.lists(
        st.sampled_from([None, "", "WiFi | bag|x", ["Bag"], [], "bag|" * 99]),
        min_size=1,
        max_size=5,
    )
)
def test_lists_are_encoded_as_in_a_table(perks):
    offers = [{"id": at, "price": 1, "perks": value} for at, value in enumerate(perks)]
    matrix = read(request() | {"alternatives": offers}).matrix
    np.testing.assert_equal(matrix.T[3:5], column_encoder(SCHEMA.alternatives[3])(perks))


def test_an_accent_is_one_level_however_it_is_composed():
    assert level_of("Zu\u0308rich") == level_of("Z\u00fcrich") != level_of("Zurich")
    assert level_of("New\u00a0York") == level_of("\uff2eew York") == "new york"


@pytest.mark.parametrize("separator", ["|", " AND ", "\uff0c"])
def test_a_list_is_split_at_its_separator_as_written(separator):
    assert levels_in(f"Gym{separator}Spa", separator) == {"gym", "spa"}


def test_a_number_and_its_text_are_one_id():
    with pytest.raises(InputError, match="repeats"):
        read(request() | {"alternatives": [{"id": 7, "price": 1}, {"id": "7", "price": 1}]})


@pytest.mark.parametrize("alternatives", [request(*range(6))["alternatives"], [{}] * 6])
def test_too_many_alternatives(alternatives):
    with pytest.raises(LimitError, match="at most 5, not 6"):
        read(request() | {"alternatives": alternatives})


def test_other_fields_are_ignored_and_left_out_of_what_is_known():
    choice = read(offer(id="NaN", email="x@example.com", junk=float("nan")) | {"trace": 1})
    known = msgspec.json.encode(choice.known)
    assert choice.ids == ["a", "NaN"]
    assert b"example" not in known
    np.testing.assert_equal(reader.read(known).matrix, read(offer()).matrix)


def test_a_near_miss_is_harmless_beside_the_real_field():
    assert read(offer(legroom=30, Legroom=1)).matrix[1, 2] == 30


def test_a_misspelt_context_is_noticed_where_none_is_required():
    day = Feature(name="day", kind="numeric", optional=True)
    lenient = RequestReader(Schema(alternatives=SCHEMA.alternatives, context=(day,)))
    assert lenient.convert({"alternatives": [{"id": 1, "price": 2}]}).ids == [
        1,
    ]
    with pytest.raises(InputError, match="'Context'"):
        lenient.convert({"Context": {"day": 1}, "alternatives": []})


def test_a_decimal_is_a_number():
    assert reader.convert(offer(price=Decimal("2.50"))).matrix[1, 0] == 2.5
    assert reader.convert(offer(price=Decimal("2.50"), legroom=None)).matrix[1, 0] == 2.5


def test_numpy_values_and_dates_convert():
    body = offer(id=np.int64(4), price=np.float32(2.5))
    body["context"]["departs"] = date(1970, 1, 2)
    choice = reader.convert(body)
    assert (choice.ids[1], choice.matrix[1, 0], choice.matrix[1, -1]) == (4, 2.5, 1)


def test_ties_keep_the_listed_order():
    ranked = (
        Arranger(None).page(Scored(np.array([0.1, 0.3, 0.1, 0.3, 0.2]), 0, 0), 4).ranking("abcde")
    )
    assert [(each.id, each.rank) for each in ranked] == [("b", 1), ("d", 2), ("e", 3), ("a", 4)]


def test_unseen_levels_are_warned_of_once_a_field():
    body = offer(airline="ZZ", perks="bag|sauna")
    body["alternatives"].append({"id": "c", "price": 3, "airline": "YY", "perks": ["", "bag"]})
    body["context"] = {"origin": "nowhere"}
    warnings = {each.field: each.message for each in read(body).warnings}
    assert list(warnings) == ["alternatives[1].airline", "alternatives[1].perks", "context.origin"]
    assert "'ZZ'" in warnings["alternatives[1].airline"]
    assert "1 more" in warnings["alternatives[1].airline"]
    assert "more" not in warnings["alternatives[1].perks"]
    assert not read(offer(airline=None, perks=None, legroom=None)).warnings


@pytest.mark.parametrize(("lowest", "warned"), [(1, True), (0, False)])
def test_a_free_offer_is_warned_of_unless_training_had_one(lowest, warned):
    schema = msgspec.structs.replace(SCHEMA, price="price")
    priced = RequestReader(schema, prices=PriceLimits(column=0, lowest=lowest))
    fields = [each.field for each in priced.convert(offer(price=0)).warnings]
    assert fields == ["alternatives[1].price"] * warned
