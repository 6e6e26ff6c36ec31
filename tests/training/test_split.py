import numpy as np
import pytest

from choicerank import InputError
from training.data.split import Splitter

RANDOM = np.random.default_rng(0)
GROUPS, TIMES = RANDOM.integers(0, 60, 500), RANDOM.integers(0, 200, 500).astype(float)


@pytest.mark.parametrize("times", [None, TIMES])
def test_a_group_stays_on_one_side_of_every_split(times):
    splitter = Splitter(500, GROUPS, times, seed=1)
    test = splitter.test(0.2)
    assert 0.1 < test.mean() < 0.35
    assert not set(GROUPS[test]) & set(GROUPS[~test])
    for members in (1, 5):
        folds = splitter.folds(np.flatnonzero(~test), members)
        for held in folds.held_out:
            assert held.any()
            assert not set(GROUPS[folds.sets[held]]) & set(GROUPS[folds.sets[~held]])
    assert (folds.held_out.sum(0) == 1).all()


def test_the_test_sets_are_the_latest():
    test = Splitter(500, None, TIMES, seed=1).test(0.2)
    assert TIMES[~test].max() < TIMES[test].min()


def test_the_seed_decides_the_split():
    first, again, other = (Splitter(500, None, None, seed).test(0.2) for seed in (1, 1, 2))
    assert first.sum() == 100
    assert (first == again).all()
    assert (first != other).any()


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="at least 10 different groups"):
        Splitter(500, GROUPS % 3, None, seed=0)
