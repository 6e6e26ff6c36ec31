"""A simulated action log and hotel metadata, in the format of the RecSys Challenge 2019.

A visit is a series of rounds. In each the user sees a list, may look into one hotel, and clicks
out: often on that hotel or one just below it, otherwise by position, price and the hotel's appeal.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.sources.trivago.actions import ACTION_TYPES, CLICKOUT, HOTEL_KINDS

CITIES = [
    *("Lisbon, Portugal", "Paris, France", "Rome, Italy", "Berlin, Germany", "Athens, Greece"),
    *("Tokyo, Japan", "Chicago, USA", "Sydney, Australia", "São Paulo, Brazil", "Cancún, Mexico"),
]
PLATFORMS = ["US", "DE", "UK", "BR", "JP", "FR", "AU", "IT"]
DEVICES = ["mobile", "desktop", "tablet"]
AMENITIES = [
    *("Free WiFi (Combined)", "Car Park", "Swimming Pool", "Gym", "Sauna", "Massage", "Hotel Bar"),
    *("Restaurant", "Room Service", "Concierge", "Lift", "Air Conditioning", "Balcony", "Beach"),
    *("Pet Friendly", "Family Friendly", "Cot", "Playground", "Business Centre", "Desk", "Fridge"),
    *("Microwave", "Washing Machine", "Television", "Hairdryer", "Bathtub", "Bike Rental"),
]
FIRST_SECOND = 1_767_225_600  # 1 January 2026
PERIOD = 6 * 86_400
LIST = 25

# Of ACTION_TYPES between clickouts, close to their shares in the challenge's log.
_KIND_SHARES = np.array([0, 15, 19, 826, 15, 10, 30, 10, 27, 48]) / 1000
_ACTIONS_A_ROUND = 10
_ACTIONS_A_BLOCK = 500_000


class LogSimulator:
    def __init__(self, actions: int, users: int, seed: int = 0) -> None:
        if not 1 <= users <= actions:
            raise InputError(f"must be from 1 to the number of actions, {actions:,}", "users")
        self.actions, self.users = actions, users
        self.rng = rng = np.random.default_rng(seed)
        self.hotels_a_city = max(2 * LIST, users // len(CITIES))  # about a hotel for each user
        count = self.hotels_a_city * len(CITIES)
        self.ids = pa.array(100_000 + np.arange(count)).cast(pa.string())
        self.stars = rng.choice(6, count, p=[0.25, 0.03, 0.12, 0.3, 0.22, 0.08])
        self.rate = np.exp(rng.normal(3.9 + 0.2 * self.stars, 0.35))
        self.appeal = rng.normal(0.1 * self.stars, 0.6)

    def metadata(self) -> pa.Table:
        flags = np.array([*AMENITIES, *(f"{stars} Star" for stars in range(1, 6))], object)
        shares = np.outer(0.5 + self.stars / 5, np.linspace(0.7, 0.15, len(AMENITIES)))
        has = np.c_[self.rng.random(shares.shape) < shares, self.stars[:, None] == np.arange(1, 6)]
        properties = _joined(pa.array(flags).take(np.nonzero(has)[1]), has.sum(1))
        return pa.table({"item_id": self.ids, "properties": properties})

    def log(self) -> Iterator[pa.Table]:
        """In blocks of whole users, with exactly the numbers of actions and users asked for."""
        activity = self.rng.lognormal(0, 1.2, self.users)
        counts = 1 + self.rng.multinomial(self.actions - self.users, activity / activity.sum())
        block = np.cumsum(counts) // _ACTIONS_A_BLOCK
        for users in np.split(np.arange(self.users), np.flatnonzero(np.diff(block)) + 1):
            yield self._actions(users, counts[users])

    def _actions(self, users: Array, counts: Array) -> pa.Table:
        rng, user = self.rng, np.repeat(users, counts)
        size = len(user)
        clickout = rng.random(size) < 1 / _ACTIONS_A_ROUND
        new_visit = np.r_[True, np.diff(user) > 0] | (rng.random(size) < 0.01)
        new_round = new_visit | np.r_[False, clickout[:-1]]
        visit, round_ = np.cumsum(new_visit) - 1, np.cumsum(new_round) - 1
        visit_start = np.flatnonzero(new_visit)
        step = np.arange(size) - visit_start[visit] + 1
        elapsed = np.cumsum(rng.exponential(np.where(clickout, 30, 6)).astype(int))
        began = FIRST_SECOND + rng.integers(PERIOD, size=len(visit_start)) - elapsed[visit_start]

        city = rng.integers(len(CITIES), size=len(visit_start))
        hotels, prices, focus, clicked = self._rounds(city, visit[new_round], np.bincount(round_))
        kind = np.where(clickout, CLICKOUT, rng.choice(len(ACTION_TYPES), size, p=_KIND_SHARES))
        hotel = hotels[round_, np.where(clickout, clicked[round_], focus[round_])]
        cities = pa.array(CITIES).take(city[visit])
        amenity = pa.array(AMENITIES).take(rng.integers(len(AMENITIES), size=len(visit_start)))
        others = (cities, "Old Town", "price only", amenity.take(visit), self.ids.take(hotel))
        reference = pc.choose(np.where(kind < HOTEL_KINDS, 4, kind - HOTEL_KINDS), *others)
        filtered = rng.random(len(visit_start)) < 0.2

        def at_clickouts(values: pa.Array) -> pa.Array:
            lists = _joined(values, np.full(clickout.sum(), LIST))
            return lists.take(pa.array(np.cumsum(clickout) - 1, mask=~clickout))

        shown = round_[clickout]
        return pa.table(
            {
                "user_id": _labels("U", 10**10 + user),
                "session_id": _labels("s", 10**11 + user[0] * 10**6 + visit),
                "timestamp": began[visit] + elapsed,
                "step": step,
                "action_type": pa.array(ACTION_TYPES).take(kind),
                "reference": reference,
                "platform": pa.array(PLATFORMS).take(user % len(PLATFORMS)),
                "city": cities,
                "device": pa.array(DEVICES).take(user % len(DEVICES)),
                "current_filters": amenity.take(
                    pa.array(visit, mask=~(clickout & filtered[visit]))
                ),
                "impressions": at_clickouts(self.ids.take(hotels[shown].ravel())),
                "prices": at_clickouts(pa.array(prices[shown].ravel()).cast(pa.string())),
            }
        )

    def _rounds(self, city: Array, visit: Array, lengths: Array) -> tuple[Array, ...]:
        """Each round's hotels and prices, and the places looked into and clicked."""
        rng, place = self.rng, np.arange(LIST)
        # Cubing sends most visits to a few popular hotels.
        first = (rng.random(len(city)) ** 3 * self.hotels_a_city).astype(int)[visit]
        window = first[:, None] + np.argsort(place + rng.normal(0, 6, (len(visit), LIST)))
        hotels = city[visit, None] * self.hotels_a_city + window % self.hotels_a_city
        prices = np.ceil(self.rate[hotels] * rng.lognormal(0, 0.15, hotels.shape)).astype(int)
        utility = self.appeal[hotels] - 0.8 * np.log(prices) - 1.1 * np.log1p(place)
        focus = np.argmax(utility + rng.gumbel(size=hotels.shape), axis=1)
        below = place - focus[:, None]
        pull = 2.5 * (below == 0) + 1.2 * (below > 0) / np.maximum(below, 1)
        felt = utility + pull * (lengths > 1)[:, None] + rng.gumbel(size=hotels.shape)
        return hotels, prices, focus, np.argmax(felt, axis=1)


def _joined(values: pa.Array, lengths: Array) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(np.r_[0, np.cumsum(lengths)], values), "|")


def _labels(prefix: str, numbers: Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
