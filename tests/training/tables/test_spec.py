import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import Alternatives, Context, Data, Spec, load_spec
from tests.training.tables.tables import encoded, searches, spec_keys

TOML = """
task = "hotels"
example = "request.json"
[data]
path = "searches.csv"
set_id = "search"
choice = "booked"
time = "day"
test_from = 2024-03-01
[alternatives]
numeric = ["price", "hour"]
cyclic = { hour = 24 }
monotone = { price = "decreasing" }
[history]
format = "trivago"
files = ["state/items.npz"]
"""


def test_paths_are_relative_to_the_file_and_stay_out_of_the_release(tmp_path):
    (tmp_path / "spec.toml").write_text(TOML, encoding="utf-8-sig")
    (tmp_path / "request.json").write_text('{"alternatives": []}')
    spec = load_spec(tmp_path / "spec.toml")
    assert Path(spec.data.path) == tmp_path / "searches.csv"
    assert spec.attachments() == {"items.npz": tmp_path / "state" / "items.npz"}
    assert spec.example == {"alternatives": []}
    price, hour = spec.alternatives.features()
    assert (price.monotone, hour.period) == ("decreasing", 24)
    stored = msgspec.json.encode(spec.portable()).decode()
    assert tmp_path.name not in stored
    assert load_spec(json.loads(stored)) == spec.portable()


def with_value(key, value, keys=None):
    keys = keys or spec_keys()
    *section, name = key.split(".")
    (keys[section[0]] if section else keys)[name] = value
    return keys


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("data.setid", "a", "data.setid: no such key in a spec; did you mean 'set_id'"),
        ("contxt", {}, "contxt: no such key in a spec; did you mean 'context'"),
        ("context.monotone", {}, "context.monotone: no such key"),
        ("data", {"set_id": "a"}, "data.choice: missing"),
        ("data.set_id", None, "data.set_id: missing"),
        ("alternatives.numeric", "price", "alternatives.numeric: expected array, got str"),
        ("alternatives.numeric", ["id"], "'id' names an alternative"),
        ("alternatives.numeric", ["booked"], "booked: is the choice"),
        ("alternatives.numeric", ["city"], "city: is listed as a feature more than once"),
        ("alternatives.monotone", {"price": "down"}, '"increasing" or "decreasing"'),
        ("alternatives.monotone", {"chain": "decreasing"}, "'chain' is not a numeric"),
        ("alternatives.cyclic", {"price": 0}, "alternatives.cyclic: expected float > 0"),
        ("alternatives.optional", ["city"], r"'city' is not a feature under \[alternatives\]"),
        ("alternatives", {}, "at least one feature"),
        ("data.layout", "wide", "data.alternatives: give two or more"),
        ("data.encoding", "rot13", "not a known text encoding"),
        ("data.test_from", 3, "needs data.time"),
        ("task", "../up", "task: use 1 to 64 letters"),
        ("task", "demo", "reserved"),
    ],
)
def test_a_mistake_is_named(key, value, message):
    with pytest.raises(InputError, match=message):
        load_spec(with_value(key, value))


def test_broken_toml_is_named_with_its_line(tmp_path):
    (tmp_path / "spec.toml").write_text('task = "a"\n[data')
    with pytest.raises(InputError, match=r"spec\.toml is not valid TOML.*(line 2|end of document)"):
        load_spec(tmp_path / "spec.toml")


FRAME = searches(12)
SECTIONS = {"": Spec, "data.": Data, "alternatives.": Alternatives, "context.": Context}
KEYS = [prefix + key for prefix, section in SECTIONS.items() for key in section.__struct_fields__]
NAMES = st.sampled_from([*FRAME, "wide", "decreasing", "{alternative}", ",", "%Y", "utf-16"])
ATOMS = NAMES | st.text(max_size=4) | st.integers() | st.floats() | st.booleans() | st.dates()
VALUES = st.one_of(
    NAMES,
    ATOMS,
    st.lists(NAMES, max_size=2),
    st.dictionaries(NAMES, ATOMS | st.lists(ATOMS, max_size=2), max_size=2),
)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "searches.csv"
    FRAME.to_csv(path, index=False)
    return path


@settings(max_examples=int(os.environ.get("CHOICERANK_FUZZ_CASES", 400)))
@given(edits=st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_spec_gives_a_clear_error_or_a_servable_schema(table, edits):
    keys = spec_keys(path=str(table), separator=",")
    for key in sorted(edits, reverse=True):  # a section's keys before the section itself
        with_value(key, edits[key], keys)
    with suppress(InputError):
        spec = load_spec(keys)
        stored = msgspec.json.decode(msgspec.json.encode(spec.portable()))
        sets = encoded(load_choices(spec))
        RequestReader(sets.schema)
        assert len(sets.alternative_columns + sets.context_columns) == sets.schema.width
        assert load_spec(stored) == spec.portable()
