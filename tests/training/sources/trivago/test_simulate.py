import pyarrow as pa
import pytest

from choicerank.service.scoring.sources.trivago.actions import ACTION_TYPES
from choicerank.training.sources.trivago.simulate import LogSimulator


@pytest.mark.parametrize("actions, users", [(1, 1), (30, 30), (5000, 1), (600_000, 20_000)])
def test_the_size_is_exact(actions, users):
    log = pa.concat_tables(LogSimulator(actions, users).log())
    assert len(log) == actions
    assert len(log["user_id"].unique()) == users
    visits = log.group_by(["user_id", "session_id"]).aggregate([])
    assert len(visits) == len(log["session_id"].unique())


def test_the_log_has_the_challenges_format():
    simulator = LogSimulator(5000, 200)
    log = pa.concat_tables(simulator.log()).to_pandas()
    assert set(log.action_type) == set(ACTION_TYPES)
    visits = log.groupby("session_id")
    assert (log.step == visits.cumcount() + 1).all()
    assert visits.timestamp.is_monotonic_increasing.all()
    clickouts = log[log.action_type == "clickout item"]
    assert len(clickouts) == log.impressions.count() == pytest.approx(500, rel=0.2)
    known = set(simulator.metadata()["item_id"].to_pylist())
    for clickout in clickouts.itertuples():
        hotels = set(clickout.impressions.split("|"))
        assert clickout.reference in hotels <= known
        assert len(hotels) == len(clickout.prices.split("|")) == 25
