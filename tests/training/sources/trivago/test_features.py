import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from choicerank.service.scoring.sources.trivago.actions import ACTION_TYPES
from choicerank.service.scoring.sources.trivago.catalogue import place_key
from choicerank.training.sources.trivago.gazetteer import places_for
from choicerank.training.sources.trivago.simulate import LogSimulator
from choicerank.training.sources.trivago.totals import LAG
from choicerank.training.sources.trivago.traits import GROUPS, flag_groups
from tests.training.sources.trivago.logs import CLICKOUT, IMAGE, action, features

METADATA = pd.DataFrame({"item_id": ["a", "c"], "properties": ["4 Star|Gym|Good Rating", "Gym"]})


def test_a_worked_example():
    porto = {"session_id": "two", "city": "Porto, Portugal"}
    rows = [
        action(100, 1, IMAGE, "a"),
        action(110, 2, CLICKOUT, "a"),
        action(1000, 1, "search for destination", "Porto, Portugal", **porto),
        action(1010, 2, CLICKOUT, "d", impressions="d|c", prices="60|190", **porto),
        action(1020, 3, IMAGE, "b", **porto),
        action(1030, 1, IMAGE, "b", **porto),  # the visit restarts
        action(1045, 2, CLICKOUT, "c", current_filters="Gym|Sauna", **porto),
        action(1045, 3, IMAGE, "c", **porto),
    ]
    found = features(rows, 2000, METADATA).loc["ann/two/1045/2"]
    by_hotel = {
        "clicked": [0, 0, 1, 0],
        "position": [1, 2, 3, 4],
        "price_to_lowest": [2, 1, 4, 1.6],
        "price_to_highest": [0.5, 0.25, 1, 0.4],
        "price_to_clicked": [1.25, 0.625, 2.5, 1],
        "last_touched": [0, 1, 0, 0],
        "touch_recency": [1 / 3, 1, 0, 1 / 2],
        "places_after_last": [-1, 0, 1, 2],
        "shown_before": [0, 0, 1, 1],
        "visit_hotel_images": [0, 2, 0, 0],
        "user_hotel_images": [1, 2, 0, 0],
        "visit_hotel_clickouts": [0, 0, 0, 1],
        "user_hotel_clickouts": [1, 0, 0, 1],
        "stars": [4, np.nan, np.nan, np.nan],
        "rating": [2, 0, 0, 0],
        "amenities": [3, 0, 1, 0],
        "amenity_group_3": [1, 0, 1, 0],
    }
    for name, values in by_hotel.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-6, err_msg=name)
    context = {
        "country": "Portugal",
        "latitude": pytest.approx(41.15, abs=0.05),
        "step": 2,
        "adjusted_step": 5,
        "visit_start": 1000,
        "visit_seconds": 45,
        "seconds_since_action": 15,
        "seconds_since_clickout": 35,
        "last_action": "images",
        "visit_images": 2,
        "user_images": 3,
        "visit_hotels_clicked": 1,
        "user_hotels_clicked": 2,
        "cities_searched": 2,
        "visits": 2,
        "clickout_visits": 2,
        "clickout_visit_share": 1,
        "clicked_price_sum": 160,
        "filter_group_2": 1,
    }
    assert found.iloc[0][list(context)].to_dict() == context


def test_totals_match_a_count_of_earlier_clickouts():
    log = pa.concat_tables(LogSimulator(3000, 100).log()).to_pandas()
    frozen_at = int(log.timestamp.median())
    found = features(log, frozen_at).copy().reset_index()
    for row in found.sample(60, random_state=0).itertuples():
        until = row.timestamp - LAG if row.timestamp < frozen_at else frozen_at
        past = found[(found.item_id == row.item_id) & (found.timestamp < until)]
        assert row.times_shown == len(past)
        assert row.click_rate == pytest.approx((past.clicked.sum() + 2) / (len(past) + 50))
        expected = (1 / past.position).sum() / (1 / np.arange(1, 26)).sum()
        assert row.click_lift == pytest.approx((past.clicked.sum() + 2) / (expected + 2), rel=0.01)
        usual = np.exp(np.log(past.price).mean())
        assert row.price_to_usual == pytest.approx(row.price / usual, rel=0.001, nan_ok=True)


FROZEN_AT = 5 * LAG


@st.composite
def actions(draw, kinds=(CLICKOUT, CLICKOUT, CLICKOUT, *ACTION_TYPES)):
    def one(*values):
        return draw(st.sampled_from(values))

    timestamp = one(0, 1, LAG + 1, 3 * LAG, FROZEN_AT, FROZEN_AT + 1, 9 * LAG)
    return action(
        timestamp,
        one(1, 2, 3),
        one(*kinds),
        one("a", "b", "c", "z", ""),
        user_id=one("ann", "ann", "bob"),
        session_id=one("one", "two"),
        city=one("Lisbon, Portugal", "Sintra, Portugal", "Atlantis"),
        current_filters=one("", "Gym", "Gym|Sauna"),
        impressions=one("a|b|c", "c|a|b", "d|a|e"),
        prices=one("1|2|3", "90|45.5|60"),
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(actions(), min_size=8, max_size=25),
    actions([CLICKOUT]),
    st.lists(actions(), max_size=10),
    st.randoms(),
)
def test_no_later_event_changes_an_earlier_feature(rows, clickout, others, random):
    """All from the clickout's moment on is replaced, and so is what it clicked."""

    def moment(row):
        return row["timestamp"], row["step"]

    def same_set(row):
        return all(
            row[key] == clickout[key] for key in ("user_id", "session_id", "timestamp", "step")
        )

    earlier = [row for row in rows if moment(row) < moment(clickout)]
    later = [row for row in others if moment(row) >= moment(clickout) and not same_set(row)]
    changed = [*earlier, clickout | {"reference": "a"}, *later]
    random.shuffle(changed)
    before = features([clickout, *(row for row in rows if not same_set(row))], FROZEN_AT, METADATA)
    after = features(changed, FROZEN_AT, METADATA)

    own = "{user_id}/{session_id}/{timestamp}/{step}".format(**clickout)
    times = zip(before.index, before.timestamp, before.step, strict=True)
    kept = [key for key, *time in times if key[0] == own or tuple(time) < moment(clickout)]
    names = list(before.columns.drop("clicked"))
    pd.testing.assert_frame_equal(before.loc[kept, names], after.loc[kept, names], check_exact=True)


def test_flags_that_go_together_share_a_group():
    rng = np.random.default_rng(0)
    themes = rng.random((400, GROUPS)) < 0.3
    rows = [
        {f"{theme}-{flag}" for theme in np.flatnonzero(row) for flag in "abc" if rng.random() < 0.9}
        for row in themes
    ]
    expected = {frozenset(f"{theme}-{flag}" for flag in "abc") for theme in range(GROUPS)}
    assert set(map(frozenset, flag_groups(rows))) == expected


@pytest.mark.parametrize(
    "city, point",
    [
        ("São Paulo, Brazil", (-23.5, -46.6)),
        ("Miami Beach, USA", (25.8, -80.1)),
        ("Amsterdam, Netherlands", (52.4, 4.9)),
        ("Kolobrzeg , Poland", (54.2, 15.6)),
        ("Cologne, Germany", (50.9, 7.0)),
    ],
)
def test_cities_are_found_as_a_travel_site_spells_them(city, point):
    assert places_for([city])[place_key(city)] == pytest.approx(point, abs=0.15)
