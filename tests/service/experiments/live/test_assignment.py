import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from choicerank.service.experiments.live.assignment import BUCKETS, bucket, next_stage

USERS = [b"user-%d" % number for number in range(20_000)]


# From `printf '%s' SALT/USER | sha256sum`: the first 16 digits, modulo 10,000.
@pytest.mark.parametrize(
    ("salt", "user", "expected"),
    [
        ("itinerary/first", "alice", 349),
        ("itinerary/first", "bob", 7467),
        ("itinerary/second", "alice", 6628),
        ("hotel/first", "42", 4617),
        ("hotel/first", "zoë", 6453),
    ],
)
def test_a_users_bucket_never_changes(salt, user, expected):
    assert bucket(salt, user.encode()) == expected


def test_experiments_split_users_evenly_and_independently():
    one, other = (
        np.array([bucket(salt, user) for user in USERS]) // 1000 for salt in ("hotel/a", "hotel/b")
    )
    assert stats.chisquare(np.bincount(one)).pvalue > 0.01
    assert stats.chi2_contingency(stats.contingency.crosstab(one, other).count).pvalue > 0.01


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 100)] * 4).filter(any), min_size=2, max_size=4))
def test_a_ramp_reaches_its_weights_and_moves_nobody_out_of_a_growing_arm(ramps):
    before = next_stage(ramps[0], 0)
    for weights in ramps[1:]:
        after = next_stage(weights, 0, before)
        old, new = np.array(before.owners()), np.array(after.owners())
        for arm, weight in enumerate(weights):
            assert after.share(arm) == pytest.approx(weight / sum(weights), abs=1.01 / BUCKETS)
            if after.share(arm) >= before.share(arm):
                assert (new[old == arm] == arm).all()
            else:
                assert (old[new == arm] == arm).all()
        before = after
