"""A simulated hotel shop, with all that a real log has and a table of bookings leaves out.

Travellers return, with a favourite style and perhaps a loyalty card. Hotels have a quality that no
column shows. A traveller reads down the page to a random depth, and then books one of the offers
seen or, mostly, nothing. That is not the form of any model here.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.simulate.hotel import CITIES, CITY_RATES, STYLES, HotelMarket
from choicerank.training.simulate.market import FIRST_DAY

CHAINS = np.array(["Alder", "Birch", "Cedar", "Larch", "Maple", "Rowan"])
_READS_ON = 0.85  # the chance of looking at the next offer too
_CLICKS_A_BOOKING = 5.0
CANCELLED = 0.05
_PERIOD = 180 * 86_400
_ROWS_A_BLOCK = 200_000
_CONTEXT = "city", "check_in", "nights", "guests", "traveller", "loyalty"


class Searches(NamedTuple):
    """Arrays are `[search, offer]`, in the order that the shop's old ranker showed."""

    columns: dict[str, Array]
    utility: Array  # against booking nothing
    sensitivity: Array  # to the logarithm of the price

    def chances(self, order: Array | None = None, price_factor: float = 1.0) -> Array:
        """The true chance of booking the offer at each place. `order` has the offers to show."""
        utility = self.utility - self.sensitivity * np.log(price_factor)
        weights = np.exp(utility if order is None else np.take_along_axis(utility, order, 1))
        stops_here = (1 - _READS_ON) * _READS_ON ** np.arange(weights.shape[1])
        stops_here[-1] /= 1 - _READS_ON
        by_depth = stops_here / (1 + weights.cumsum(1))
        chances: Array = weights * by_depth[:, ::-1].cumsum(1)[:, ::-1]
        return chances

    def table(self) -> pd.DataFrame:
        """A row for each offer, with the true share that it would have with no pull of position."""
        weights, size = np.exp(self.utility), self.utility.shape[1]
        truth = {
            "position": np.arange(size) + 1,
            "true_probability": weights / weights.sum(1, keepdims=True),
        }
        columns = (self.columns | truth).items()
        return pd.DataFrame(
            {n: np.broadcast_to(each, weights.shape).ravel() for n, each in columns}
        )

    def records(self) -> Iterator[dict[str, Any]]:
        """As a site would log them: one for each search, with its offers nested."""
        rows = self.table().astype({"searched_at": str}).to_dict("records")
        for start in range(0, len(rows), size := self.utility.shape[1]):
            shared = "search_id", "searched_at", "customer", *_CONTEXT
            offers = list(map(_nested, rows[start : start + size]))
            yield {name: rows[start][name] for name in shared} | {"offers": offers}


class Shop:
    """`seed` decides the hotels and travellers, and then the searches."""

    def __init__(self, searches: int, alternatives: int = 20, seed: int = 0) -> None:
        self.count, self.rng = searches, np.random.default_rng(seed)
        self._market = market = HotelMarket(self.rng, searches, alternatives, position_bias=0)
        rng, hotels, people = self.rng, len(market.ids), max(1, searches // 15)
        self._quality = rng.normal(0, 0.6, hotels)
        self._chain = rng.integers(len(CHAINS), size=hotels)
        self._commission = rng.uniform(0.05, 0.25, hotels)
        self._favourite = rng.integers(len(STYLES), size=people)
        self._loyalty = np.where(
            rng.random(people) < 0.5, rng.integers(len(CHAINS), size=people), -1
        )

    def blocks(self) -> Iterator[Searches]:
        step = max(1, _ROWS_A_BLOCK // self._market.alternatives)
        for start in range(0, self.count, step):
            yield self.searches(np.arange(start, min(start + step, self.count)))

    def searches(self, numbers: Array) -> Searches:
        """Numbers past `count` are later searches of the same shop."""
        rng, number = self.rng, numbers[:, None]
        customer = rng.integers(len(self._favourite), size=number.shape)
        seconds = (number + rng.random(number.shape)) / self.count * _PERIOD
        searched_at = FIRST_DAY + seconds.astype("timedelta64[s]")
        offers = self._market.offers(customer, searched_at)
        columns, shape = dict(offers.columns), offers.utility.shape
        hotel = pd.Index(self._market.ids).get_indexer(columns["offer"].ravel()).reshape(shape)
        rooms, loyalty = rng.integers(1, 4, shape), self._loyalty[customer]
        business = columns["traveller"] == "business"
        sensitivity = np.where(business, 1.0, 2.2)
        usual_price = CITY_RATES[pd.Index(CITIES).get_indexer(columns["city"].ravel())][:, None]
        nothing = np.where(business, 10.4, 10.6) - sensitivity * np.log(usual_price)
        is_favourite = self._market.style[hotel] == self._favourite[customer]
        utility = (
            offers.utility
            + self._quality[hotel]
            + 1.2 * is_favourite
            + 1.0 * (self._chain[hotel] == loyalty)
            + 0.15 * rooms
        )
        columns |= {
            "search_id": number + 1,
            "searched_at": searched_at,
            "customer": np.char.add("u", (customer + 1).astype(str)),
            "loyalty": np.where(loyalty < 0, "no card", CHAINS[loyalty]),
            "hotel_id": columns.pop("offer"),
            "chain": CHAINS[self._chain[hotel]],
            "rooms": rooms,
            "margin": (columns["price"] * self._commission[hotel]).round(2),
            "hidden_quality": self._quality[hotel],
            "hidden_favourite": is_favourite,
        }
        shown = np.argsort(-offers.old_score + rng.normal(0, 0.7, shape), axis=1)
        in_order = {
            name: np.take_along_axis(each, shown, 1) if each.shape == shape else each
            for name, each in columns.items()
        }
        return Searches(in_order, np.take_along_axis(utility, shown, 1) - nothing, sensitivity)

    def events(self, searches: Searches) -> pd.DataFrame:
        """Clicks, bookings and cancellations. A cancelled booking is no sign of a worse offer."""
        rng, chances = self.rng, searches.chances()
        reached = chances.cumsum(1) > rng.random((len(chances), 1))
        booked = reached & (reached.cumsum(1) == 1)
        marks = {
            "click": booked
            | (rng.random(chances.shape) < 1 - np.exp(-_CLICKS_A_BOOKING * chances)),
            "booking": booked,
            "cancel": booked & (rng.random(chances.shape) < CANCELLED),
        }
        ids = {
            n: np.broadcast_to(searches.columns[n], chances.shape)
            for n in ("search_id", "hotel_id")
        }
        parts = [
            pd.DataFrame({name: each[where] for name, each in ids.items()}).assign(type=kind)
            for kind, where in marks.items()
        ]
        return pd.concat(parts).sort_values("search_id", kind="stable")


def _nested(row: dict[str, Any]) -> dict[str, Any]:
    score = row["review_score"]
    return {
        "hotel_id": row["hotel_id"],
        "price": {"amount": row["price"], "currency": "EUR"},
        "hotel": {
            **{name: row[name] for name in ("chain", "style", "stars", "distance_km")},
            "review_score": None if np.isnan(score) else score,
            "amenities": list(filter(None, row["amenities"].split("|"))),
        },
        "rooms": [{"sleeps": 2}] * row["rooms"],
        "free_cancellation": bool(row["free_cancellation"]),
        "margin": row["margin"],
    }
