"""What holds for prices that training never saw, whichever model scores them."""

import math

import numpy as np
from msgspec import Struct

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array

_LEAST_POSITIVE = math.ulp(0.0)
_OUTLIER_ELASTICITY = 6.0  # steep enough to overrule whatever else speaks for the offer


class PriceLimits(Struct, frozen=True, kw_only=True):
    """The prices that training saw. The last three are set only where the price is monotone."""

    column: int  # of the input matrix
    lowest: float
    lowest_positive: float | None = None
    highest: float | None = None
    outlier_ratio: float | None = None  # hardly anyone paid more times the set's median

    def impossible(self, matrices: Array) -> Array:
        """Which offers cost nothing or less, unlike any in training: the sign of a broken feed."""
        impossible: Array = matrices[..., self.column] < self._least_possible
        return impossible

    def any_impossible(self, matrices: Array) -> bool:
        return _any_below(matrices, self.column, self._least_possible)

    def penalise(self, scores: Array, matrices: Array) -> None:
        """Lowers `[set, alternative]` in place, so that a score never stops falling with price.

        An offer's own price never lowers its penalty and never raises a rival's, which keeps
        every model monotone.
        """
        if self.lowest_positive and self.highest and self.outlier_ratio:
            limits = self.lowest_positive, self.highest, self.outlier_ratio
            _penalise(scores, matrices, self.column, *limits)

    @property
    def _least_possible(self) -> float:
        return _LEAST_POSITIVE if self.lowest > 0 else self.lowest


@kernel
def median_price(prices: Array) -> float:
    """Of two middle prices, the lower counts."""
    return float(np.sort(prices)[(len(prices) - 1) // 2])


@kernel
def _any_below(matrices: Array, column: int, limit: float) -> bool:
    return bool((matrices[:, :, column] < limit).any())


@kernel
def _penalise(
    scores: Array, matrices: Array, column: int, floor: float, ceiling: float, ratio: float
) -> None:
    for at in range(len(scores)):
        prices = np.fmax(matrices[at, :, column], floor)
        # The median takes a sort, and matters only where some price is far above another.
        far = ratio * (median_price(prices) if prices.max() > ratio * prices.min() else np.inf)
        for row, price in enumerate(prices):
            if price > ceiling:
                scores[at, row] -= np.log(price) - np.log(ceiling)
            if price > far:
                scores[at, row] -= _OUTLIER_ELASTICITY * (np.log(price) - np.log(far))
