"""The order that earns most.

A page's expected total is conversion(A)·B/A, where A = Σ w_r·p_r is its attention and
B = Σ w_r·p_r·m_r. So the best page sorts offers by p·(m − R) for some R: what the attention that an
offer draws would earn elsewhere. R follows from the page, so the two are found in turns.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.demand import attention
from choicerank.service.scoring.engine.runtime import Array

_MOST_ROUNDS = 8
_SETTLED = 1e-4  # of the total: a round that gains less is the last


class Response(NamedTuple):
    """How conversion follows attention: σ(offset + slope·log A)."""

    offset: float
    slope: float


def best_order(
    probabilities: Array,
    values: Array,
    pull: Array,
    response: Response,
    start: Array,
    page_of: Callable[[Array], Array],
) -> Array:
    """`page_of` turns a preference among all offers into a page, and `start` is one such page."""
    earnings = probabilities * values
    best, (highest, elsewhere) = start, _worth(probabilities, earnings, start, pull, *response)
    for _ in range(_MOST_ROUNDS):
        page = page_of(_losses(probabilities, earnings, elsewhere).argsort(kind="stable"))
        total, elsewhere = _worth(probabilities, earnings, page, pull, *response)
        gain = total - highest
        if gain > 0:
            best, highest = page, total
        if not gain > _SETTLED * abs(total):
            break
    return best


@kernel
def _losses(probabilities: Array, earnings: Array, elsewhere: float) -> Array:
    """An offer with no share, for its impossible price, stays last."""
    return np.where(probabilities > 0, probabilities * elsewhere - earnings, np.inf)


@kernel
def _worth(
    probabilities: Array, earnings: Array, page: Array, pull: Array, offset: float, slope: float
) -> tuple[float, float]:
    """The expected total, and R."""
    drawn = attention(probabilities, page, pull) + 1e-300
    conversion = 1 / (1 + np.exp(-offset - slope * np.log(drawn)))
    a_booking = attention(earnings, page, pull) / drawn
    return conversion * a_booking, a_booking * (1 - slope * (1 - conversion))
