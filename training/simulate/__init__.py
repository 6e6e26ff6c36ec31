"""Simulated searches whose true choice probabilities are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from choicerank.service.scoring.errors import InputError
from choicerank.training.simulate.hotel import HotelMarket
from choicerank.training.simulate.itinerary import FlightMarket
from choicerank.training.simulate.market import Market

MARKETS: dict[str, type[Market]] = {"itinerary": FlightMarket, "hotel": HotelMarket}
MAX_ALTERNATIVES = 2000
_PAIRS_A_BLOCK = 4_000_000  # context effects compare every pair of offers in a search


def simulate(
    kind: str, searches: int, seed: int = 0, position_bias: float = 1.0, alternatives: int = 30
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A long table of searches with up to `alternatives` offers each, and its spec.

    `true_probability` is free of position bias. The choice is drawn from it times
    `shown_at_rank ** -position_bias`, normalised.
    """
    blocks = simulate_blocks(kind, searches, seed, position_bias, alternatives)
    return pd.concat(blocks, ignore_index=True), spec_of(kind)


def simulate_blocks(
    kind: str, searches: int, seed: int = 0, position_bias: float = 1.0, alternatives: int = 30
) -> Iterator[pd.DataFrame]:
    """The same table a block of searches at a time, so that any size fits in memory."""
    if searches < 1:
        raise InputError("must be at least 1", "searches")
    if not 2 <= alternatives <= MAX_ALTERNATIVES:
        raise InputError(f"must be from 2 to {MAX_ALTERNATIVES}", "alternatives")
    if not 0 <= position_bias <= 10:
        raise InputError("must be from 0 to 10", "position_bias")
    market = _market(kind)(np.random.default_rng(seed), searches, alternatives, position_bias)
    step = _PAIRS_A_BLOCK // alternatives**2
    starts = range(0, searches, step)
    return (market.table(np.arange(start, min(start + step, searches))) for start in starts)


def spec_of(kind: str) -> dict[str, Any]:
    return {
        "task": kind,
        "source": f"Simulated searches, from `choicerank simulate {kind}`",
        "data": {
            "set_id": "search",
            "alternative_id": "offer",
            "choice": "booked",
            "group": "customer",
            "position": "shown_at_rank",
        },
        **_market(kind).fields(),
    }


def _market(kind: str) -> type[Market]:
    if kind not in MARKETS:
        raise InputError(f"expected {' or '.join(MARKETS)}, not {kind!r}", "kind")
    return MARKETS[kind]
