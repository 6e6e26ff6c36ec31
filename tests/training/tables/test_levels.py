"""A category's level is the same in every file format as in a request."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import choicerank
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.dataset import features
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table
from tests.servers import serving


def typed(kind, convert):
    def save(numbers, others, folder):
        grades = pa.array(map(convert, numbers), kind)
        parquet.write_table(pa.table({"grade": grades} | others), folder / "a.parquet")
        return folder / "a.parquet"

    return save


def saved_by_pandas(name, method, convert, **options):
    def save(numbers, others, folder):
        frame = pd.DataFrame({"grade": list(map(convert, numbers))} | others)
        getattr(frame, method)(folder / name, index=False, **options)
        return folder / name

    return save


FILES = {
    "csv": saved_by_pandas("a.csv", "to_csv", "{:.2f}".format),
    "commas": saved_by_pandas("a.csv", "to_csv", float, sep=";", decimal=",", float_format="%.2f"),
    "exponents": saved_by_pandas("a.csv", "to_csv", float, float_format="%.18e"),
    "jsonl": saved_by_pandas("a.jsonl", "to_json", float, orient="records", lines=True),
    "xlsx": saved_by_pandas("a.xlsx", "to_excel", float),
    "decimal": typed(pa.decimal128(12, 4), Decimal),
    "float32": typed(pa.float32(), float),
    "float64": typed(pa.float64(), float),
    "binary": typed(pa.binary(), lambda number: f"{number:.2f}".encode()),
}
# As JSON text. The last is what a client sends that holds the number in a float32.
SPELLINGS = st.sampled_from(
    [
        "{}".format,
        "{:.3f}".format,
        '"{:.2f}"'.format,
        '" {:.4f}"'.format,
        lambda number: repr(float(number)),
        lambda number: repr(float(np.float32(number))),
    ]
)


def body(grades, spell):
    offers = (f'{{"id": {at}, "grade": {spell(each)}}}' for at, each in enumerate(grades))
    return f'{{"alternatives": [{", ".join(offers)}]}}'.encode()


@pytest.mark.parametrize("form", FILES)
@settings(max_examples=15)
@given(
    st.lists(st.decimals(-9999, 9999, places=2), min_size=2, max_size=20, unique=True), SPELLINGS
)
def test_any_number_has_one_code_in_a_file_and_a_request(tmp_path_factory, form, numbers, spell):
    path = FILES[form](numbers, {"a": [1] * len(numbers)}, tmp_path_factory.mktemp("levels"))
    found = open_table(path, Dialect()).column("grade").levels()
    assert len(found.values) == len(numbers)
    feature = Feature(name="grade", kind="categorical", levels=tuple(found.values))
    matrix = RequestReader(Schema(alternatives=(feature,))).read(body(numbers, spell)).matrix
    assert matrix[:, 0].tolist() == (found.codes + 1).tolist()


GRADES = [Decimal(text) for text in ("4.50", "4.30", "3.00", "0.10")]
SHARES = [0.4, 0.3, 0.2, 0.1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A task for each of several files, in which the grade alone decides the choice."""
    folder = tmp_path_factory.mktemp("store")
    winners = np.repeat(np.arange(4), np.multiply(SHARES, 1000).astype(int))
    others = {"search": np.repeat(np.arange(1000), 4), "booked": np.eye(4)[winners].ravel()}
    for form in "csv", "decimal", "float32", "binary":
        spec = {
            "task": form,
            "data": {"set_id": "search", "choice": "booked"},
            "alternatives": {"categorical": ["grade"]},
        }
        path = FILES[form](GRADES * 1000, others, tmp_path_factory.mktemp("data"))
        choicerank.train(spec, data=path, store=folder, models=["mnl"])
    with serving(folder) as running:
        yield running


@given(st.sampled_from(["csv", "decimal", "float32", "binary"]), SPELLINGS)
def test_rank_gives_each_level_the_share_that_it_has_in_the_file(server, task, spell):
    answer = server.client.post(f"/rank/{task}", content=body(GRADES, spell))
    assert "warnings" not in answer.json()
    found = [each["probability"] for each in answer.json()["ranking"]]
    assert found == pytest.approx(SHARES, abs=0.03)


@given(st.from_regex(r"[-+]?\d{0,22}[.,]?\d{0,22}(e[-+]?\d\d?)?", fullmatch=True) | st.floats())
def test_a_level_is_its_own_level(value):
    assert level_of(level_of(value)) == level_of(value)


@pytest.mark.parametrize(
    ("one", "other"),
    [("007", "7"), ("1E5", "100000"), ("1,234", "1.234"), ("+33", "33"), (2**62, 2**62 + 1)],
)
def test_codes_that_only_look_like_numbers_stay_apart(one, other):
    assert level_of(one) != level_of(other)


@pytest.mark.parametrize("kind", ["categorical", "list"])
def test_a_release_of_format_1_matches_what_it_matched(kind):
    stored = ("4.5", "4.50", "4.300000190734863", "2,5", "1e-05", "2024-03-01 00:00:00")
    feature = Feature(name="grade", kind=kind, levels=stored)
    expected = np.eye(6) if kind == "list" else np.arange(1, 7)[:, None]
    request = RequestReader(Schema(alternatives=(feature,))).read(body(stored, json.dumps))
    np.testing.assert_equal(request.matrix, expected)
    column = open_table(pd.DataFrame({"grade": stored}), Dialect()).column("grade")
    encoded = features.encoded(feature, features.read_values(column, feature))
    np.testing.assert_equal(np.column_stack(encoded), expected)
