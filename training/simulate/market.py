"""What simulated flights and hotels share: who searches, and how they choose.

Offers are arrays `[search, offer]`, and context is `[search, 1]`. The truth depends on the written
columns alone, so a model can reach it, and a cheaper offer is never less likely.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from choicerank.service.scoring.engine.runtime import Array

FIRST_DAY = np.datetime64("2025-01-01T00:00:00")
PERIOD = 730 * 86_400  # seconds over which the searches are spread

ATTRACTION, COMPROMISE, SIMILARITY = 1.5, 0.5, 0.6


class Offers(NamedTuple):
    columns: dict[str, Array]
    utility: Array  # of each offer, seen alone
    cost: Array  # the two sides of the trade-off, each scaled to a spread of about 1
    quality: Array
    family: Array  # offers of one family are near substitutes
    old_score: Array  # what the site's previous ranker sorted by


class Market(ABC):
    def __init__(
        self, rng: np.random.Generator, searches: int, alternatives: int, position_bias: float
    ) -> None:
        self.rng = rng
        self.searches = searches
        self.alternatives = alternatives
        self.position_bias = position_bias
        self.customers = max(1, searches // 3)
        self.on_business = rng.random(self.customers) < 0.3

    @staticmethod
    @abstractmethod
    def fields() -> dict[str, Any]:
        """The spec's `alternatives` and `context`."""

    @abstractmethod
    def offers(self, customer: Array, searched_at: Array) -> Offers: ...

    def table(self, search: Array) -> pd.DataFrame:
        rng, search = self.rng, search[:, None]
        # Squaring makes a few customers frequent.
        customer = (rng.random(search.shape) ** 2 * self.customers).astype(int)
        seconds = (search + rng.random(search.shape)) / self.searches * PERIOD
        searched_at = FIRST_DAY + seconds.astype("timedelta64[s]")
        size = rng.integers(max(2, self.alternatives // 6), self.alternatives + 1, search.shape)
        real = np.arange(self.alternatives) < size

        offers = self.offers(customer, searched_at)
        utility = np.where(real, offers.utility + context_effects(offers, real), -np.inf)
        old_score = offers.old_score + rng.normal(0, 0.7, real.shape)
        order = np.argsort(np.where(real, -old_score, np.inf), axis=1)
        rank = np.argsort(order, axis=1) + 1
        felt = utility - self.position_bias * np.log(rank) + rng.gumbel(size=real.shape)

        columns = {
            "search": search + 1,
            "customer": customer + 1,
            "searched_at": searched_at,
            **offers.columns,
            "shown_at_rank": rank,
            "booked": (felt == felt.max(axis=1, keepdims=True)).astype(np.int8),
            "true_probability": softmax(utility, axis=1),
        }
        as_shown = np.nonzero(real)[0], order[real]
        return pd.DataFrame(
            {name: np.broadcast_to(grid, real.shape)[as_shown] for name, grid in columns.items()}
        )


def context_effects(offers: Offers, real: Array) -> Array:
    """What the rest of the search adds to each offer's utility."""
    size = real.sum(axis=1, keepdims=True)

    def gaps(values: Array) -> Array:
        return values[:, :, None] - values[:, None, :]

    def centred(values: Array) -> Array:
        return values - (values * real).sum(axis=1, keepdims=True) / size

    others = real[:, None, :] & ~np.eye(real.shape[1], dtype=bool)
    beats = expit(-4 * gaps(offers.cost)) * expit(4 * gaps(offers.quality))
    share_beaten = (beats * others).sum(axis=2) / (size - 1)
    worst_side = np.logaddexp(2 * centred(offers.cost), -2 * centred(offers.quality)) / 2
    lookalikes = ((gaps(offers.family) == 0) & others).sum(axis=2)
    return ATTRACTION * share_beaten - COMPROMISE * worst_side - SIMILARITY * np.log1p(lookalikes)
