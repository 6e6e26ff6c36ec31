import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from choicerank import InputError
from choicerank.training.dataset.split import Splitter

RANDOM = np.random.default_rng(0)
GROUPS, TIMES = RANDOM.integers(0, 60, 500), RANDOM.integers(0, 200, 500).astype(float)
ANONYMOUS = np.where(RANDOM.random(500) < 0.6, -1, GROUPS)


def keeps_its_promises(train, test, groups, times):
    apart = not set(groups[train]) & set(groups[test])
    return len(test) and apart and (times is None or times[train].max() < times[test].min())


@given(
    groups=st.sampled_from([GROUPS, ANONYMOUS, np.arange(500), TIMES // 3]),
    times=st.sampled_from([None, TIMES, TIMES // 10]),
    seed=st.integers(0, 99),
)
def test_groups_stay_whole_and_held_out_sets_are_the_latest(groups, times, seed):
    splitter = Splitter(500, groups, times, seed)
    train, test, left_out = splitter.test(0.2)
    assert keeps_its_promises(train, test, groups, times)
    assert len(train) + len(test) + left_out == 500
    assert len(train) > 250
    for fold in splitter.cross_validation(3):
        assert keeps_its_promises(fold.train, fold.test, groups, times)
    for members in (1, 5):
        folds = splitter.folds(train, members)
        for held in folds.held_out:
            forward = times if members == 1 else None
            assert keeps_its_promises(folds.sets[~held], folds.sets[held], groups, forward)
        assert folds.held_out.sum(0).max() == 1


def test_test_from_keeps_groups_whole():
    train, test, left_out = Splitter(500, GROUPS, TIMES, seed=0).test_on(TIMES >= 150)
    assert keeps_its_promises(train, test, GROUPS, TIMES)
    assert TIMES[test].min() >= 150 > TIMES[train].max()
    assert left_out == 500 - len(train) - len(test) > 0


def test_a_cut_that_no_group_can_keep_is_refused():
    groups = np.where((TIMES >= 150) | (TIMES < 100), -1, GROUPS)
    with pytest.raises(InputError, match=r"data.test_from: .* remove data.group"):
        Splitter(500, groups, TIMES, seed=0).test_on(TIMES >= 150)


@pytest.mark.parametrize("seed", range(10))
def test_one_very_busy_user_is_trained_on(seed):
    splitter = Splitter(500, ANONYMOUS, None, seed)
    train, test, _ = splitter.test(0.2)
    assert 85 < len(test) < 115
    folds = splitter.folds(train, 5)
    assert -1 not in ANONYMOUS[np.concatenate([test, folds.sets[folds.held_out.any(0)]])]


def test_the_seed_decides_the_split():
    first, again, other = (Splitter(500, None, None, seed).test(0.2).test for seed in (1, 1, 2))
    assert len(first) == 100
    assert (first == again).all()
    assert (first != other).any()


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="at least 5 different groups"):
        Splitter(500, GROUPS % 3, None, seed=0)
