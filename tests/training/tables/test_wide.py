import numpy as np
import pandas as pd
import pytest

from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec
from tests.training.tables.tables import encoded

TRIPS = pd.DataFrame(
    {
        "time_car": [10, 11, 12, 13],
        "time_bus": [20.5, 21.5, 22.5, 23.5],
        "Wait_Bus": [5, 6, 7, 8],
        "av_car": [1, 0, 1, 1],
        "income": [100, 200, 300, 400],
        "choice": [1, 2, 0, 2],
    }
)


def load(frame=TRIPS, labelled=True, **data):
    data = {"layout": "wide", "choice": "choice", "alternatives": {"car": 1, "bus": 2}} | data
    spec = {
        "task": "trips",
        "data": {"available": "av_{alternative}"} | data,
        "alternatives": {"numeric": ["time", "wait"], "categorical": ["alternative"]},
        "context": {"numeric": ["income"]},
    }
    return load_choices(load_spec(spec), frame, labelled=labelled)


def test_each_row_becomes_a_set_of_its_available_alternatives():
    choices = load()
    sets = encoded(choices)
    assert choices.set_ids.tolist() == [0, 1, 3]
    assert choices.alternative_ids.tolist() == ["car", "bus", "bus", "car", "bus"]
    assert sets.counts.tolist() == [1, 0, 1, 0, 1]
    np.testing.assert_array_equal(sets.alternative_columns[0], [10, 20.5, 21.5, 13, 23.5])
    np.testing.assert_array_equal(sets.alternative_columns[1], [np.nan, 5, 6, np.nan, 8])
    assert sets.context_columns[0].tolist() == [100, 200, 400]
    assert sets.schema.alternatives[1].optional
    assert choices.notes[-1] == "Skipped 1 of 4 sets with no choice: row 2."


def test_the_choice_may_be_a_name():
    named = TRIPS.assign(choice=["Car", "bus", None, " BUS"])
    assert load(named, alternatives={"car": "car", "bus": "bus"}).fingerprint == load().fingerprint


def test_predicting_needs_no_choice():
    choices = load(TRIPS.drop(columns="choice"), labelled=False, keep={"choice": [1, 2]})
    assert len(choices) == 4


@pytest.mark.parametrize(
    ("frame", "data", "message"),
    [
        (TRIPS.assign(choice=1), {}, "row 1: av_car is '0', yet that alternative was chosen"),
        (TRIPS.assign(time_bus=["x", 1, 2, 3]), {}, "row 0: time_bus is 'x'"),
        (TRIPS, {"alternatives": {"car": 1, "bus": 3}}, "bus is never chosen"),
        (TRIPS, {"columns": "{alternative}_{feature}"}, "no column for 'time', such as 'car_time'"),
        (TRIPS.assign(trip=[1, 1, 2, 3]), {"set_id": "trip"}, "bus appears twice in trip 1"),
    ],
)
def test_bad_input_is_named(frame, data, message):
    with pytest.raises(InputError, match=message):
        load(frame, **data)
