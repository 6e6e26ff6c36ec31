"""What is known apart from any one user: hotels, places, and totals over the training period."""

import io
import re
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Self

import msgspec
import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.requests.encoding import level_of, normalised

NAMES_FILE, HOTELS_FILE = "catalogue.json", "hotels.npz"
FILES = (NAMES_FILE, HOTELS_FILE)

TOTALS = ("shown", "clicks", "expected_clicks", "priced", "log_price")
TOTAL_UNIT = 1000  # the fractional totals are whole thousandths, so that sums are exact


class Names(msgspec.Struct, frozen=True, kw_only=True):
    frozen_at: int  # the end of the training period
    hotels: list[str]  # hotel k has row k + 1, and row 0 stands for any other
    amenity_groups: list[list[str]]
    filter_groups: list[list[str]]
    places: dict[str, tuple[float, float]]  # latitude and longitude, by `place_key`


class Catalogue:
    def __init__(self, names: Names, traits: Array, totals: Array) -> None:
        self.names = names
        self.traits = traits  # by row: stars, rating, amenities, then its amenities in each group
        self.totals = totals  # by row: TOTALS
        self._row_of = {hotel: row for row, hotel in enumerate(names.hotels, start=1)}
        self.group_of_filter = {
            level_of(name): group
            for group, members in enumerate(names.filter_groups)
            for name in members
        }

    @classmethod
    def load(cls, read: Callable[[str], bytes]) -> Self:
        arrays = np.load(io.BytesIO(read(HOTELS_FILE)), allow_pickle=False)
        names = msgspec.json.decode(read(NAMES_FILE), type=Names)
        return cls(names, arrays["traits"], arrays["totals"])

    def files(self) -> dict[str, bytes]:
        arrays = io.BytesIO()
        np.savez_compressed(arrays, traits=self.traits, totals=self.totals)
        return {NAMES_FILE: msgspec.json.encode(self.names), HOTELS_FILE: arrays.getvalue()}

    def rows(self, hotels: Iterable[str]) -> Array:
        return np.fromiter(map(self._row_of.get, hotels, repeat(0)), np.int32)

    def frozen_totals(self, rows: Array, times: Array) -> Array:
        """Zero before the freeze, where they would tell a search of its own future."""
        totals: Array = self.totals[rows * (times >= self.names.frozen_at)]
        return totals


def place_key(place: str) -> str:
    """One spelling of "city, country": no case, accents, spaces or punctuation but the comma."""
    return re.sub(r"[^\w,]", "", normalised("NFKD", place.casefold()))
