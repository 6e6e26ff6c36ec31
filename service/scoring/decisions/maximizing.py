"""The order that earns most.

A page's expected total is conversion(A)·B/A, where A = Σ w_r·p_r is its attention and
B = Σ w_r·p_r·m_r. So the best page sorts offers by p·(m − R) for some R: what the attention that an
offer draws would earn elsewhere. A page gives an R in turn, so the two are improved by turns.
That can settle too early where one offer draws most attention, so small sets try other R first.
"""

from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.decisions.rules import lay_out
from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.demand import attention
from choicerank.service.scoring.engine.runtime import Array

_MOST_ROUNDS = 8
_SETTLED = 1e-3  # of the total: a round that gains less is the last
_EXACT_SIZE, _SMALL_SIZE = 8, 64
_TRIALS = 4


class Response(NamedTuple):
    """How conversion follows attention: σ(offset + slope·log A)."""

    offset: float
    slope: float


@kernel
def best_order(
    shares: Array,
    values: Array,
    pull: Array,
    offset: float,
    slope: float,
    start: Array,
    *rules: Array,
) -> Array:
    """`start` is a page that keeps the rules, which are `lay_out`'s."""
    earnings, best = shares * values, start
    highest, elsewhere = _worth(shares, earnings, start, pull, offset, slope)
    trials = _trials(shares, values)
    for turn in range(len(trials) + _MOST_ROUNDS):
        tried = trials[turn] if turn < len(trials) else elsewhere
        # An offer with no share, for its impossible price, stays last.
        losses = np.where(shares > 0, shares * tried - earnings, np.inf)
        page = lay_out(np.argsort(losses, kind="mergesort"), *rules)
        total, following = _worth(shares, earnings, page, pull, offset, slope)
        gain = total - highest
        if gain > 0:
            best, highest, elsewhere = page, total, following
        if turn >= len(trials) and not gain > _SETTLED * abs(total):
            break
    return best


@kernel
def _trials(shares: Array, values: Array) -> Array:
    """For tiny sets, an R beside each one at which two offers change places: every order to try."""
    size = len(shares)
    if size > _EXACT_SIZE:
        return np.linspace(0, values.max(), _TRIALS + 1)[1:][: _TRIALS * (size <= _SMALL_SIZE)]
    trials = [0.0]
    for one in range(size):
        for other in range(one):
            gap = shares[one] - shares[other]
            swap = (shares[one] * values[one] - shares[other] * values[other]) / gap if gap else 0.0
            trials += [swap - 1e-9 * (1 + abs(swap)), swap + 1e-9 * (1 + abs(swap))]
    return np.array(trials)


@kernel
def _worth(
    probabilities: Array, earnings: Array, page: Array, pull: Array, offset: float, slope: float
) -> tuple[float, float]:
    """The expected total, and R."""
    drawn = attention(probabilities, page, pull) + 1e-300
    conversion = 1 / (1 + np.exp(-offset - slope * np.log(drawn)))
    a_booking = attention(earnings, page, pull) / drawn
    return conversion * a_booking, a_booking * (1 - slope * (1 - conversion))
