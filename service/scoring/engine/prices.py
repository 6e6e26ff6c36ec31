"""What holds for prices that training never saw, whichever model scores them."""

import numpy as np
from msgspec import Struct

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array

_OUTLIER_ELASTICITY = 6.0  # steep enough to overrule whatever else speaks for the offer


class PriceLimits(Struct, frozen=True, kw_only=True):
    """The prices that training saw. The last three are set only where the price is monotone."""

    column: int  # of the input matrix
    lowest: float
    lowest_positive: float | None = None
    highest: float | None = None
    outlier_ratio: float | None = None  # hardly anyone paid more times the set's median

    def are_ordinary(self, matrices: Array) -> bool:
        """A quick check that nothing below applies."""
        floor = self.lowest_positive or self.lowest
        return _within(matrices, self.column, floor, self.highest or 0.0, self.outlier_ratio or 0.0)

    def impossible(self, matrices: Array) -> Array:
        """Which offers cost nothing or less, unlike any in training: the sign of a broken feed."""
        prices = matrices[..., self.column]
        impossible: Array = prices <= 0 if self.lowest > 0 else prices < self.lowest
        return impossible

    def penalties(self, matrices: Array) -> Array | float:
        """What each offer's score loses, `[set, alternative]`, so that it never stops falling.

        An offer's own price never lowers its penalty and never raises a rival's, which keeps
        every model monotone.
        """
        if not (self.lowest_positive and self.highest and self.outlier_ratio):
            return 0.0
        prices = np.fmax(matrices[..., self.column], self.lowest_positive)
        past_training = (np.log(prices) - np.log(self.highest)).clip(0)
        past_rivals = np.log(ratios_to_median(prices) / self.outlier_ratio).clip(0)
        penalties: Array = past_training + _OUTLIER_ELASTICITY * past_rivals
        return penalties


def ratios_to_median(prices: Array) -> Array:
    """Of positive prices `[set, alternative]`. Of two middle prices, the lower counts."""
    middle = (prices.shape[1] - 1) // 2
    with np.errstate(over="ignore"):
        return np.minimum(prices / np.sort(prices)[:, middle, None], np.finfo(float).max)


@kernel
def _within(matrices: Array, column: int, floor: float, ceiling: float, ratio: float) -> bool:
    """A ceiling of 0 is none."""
    for matrix in matrices[: len(matrices) * matrices.shape[1]]:  # none, if the sets are empty
        prices = matrix[:, column]
        lowest, highest = prices.min(), prices.max()
        if not lowest >= floor or (ceiling and highest > ceiling):
            return False
        if ceiling and highest > ratio * lowest:
            far_cheaper = (prices * ratio < highest).sum()
            if far_cheaper > (len(prices) - 1) // 2:
                return False
    return True
