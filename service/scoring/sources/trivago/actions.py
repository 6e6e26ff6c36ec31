"""The rows of an action log, in the format of the RecSys Challenge 2019."""

from collections.abc import Sequence
from math import isnan, nan
from typing import NamedTuple

# The log's action types, and their names in features. Those that refer to a hotel come first.
KINDS = {
    "clickout item": "clickouts",
    "interaction item rating": "ratings",
    "interaction item info": "infos",
    "interaction item image": "images",
    "interaction item deals": "deals",
    "search for item": "item_searches",
    "search for destination": "destination_searches",
    "search for poi": "poi_searches",
    "change of sort order": "sorts",
    "filter selection": "filters",
}
ACTION_TYPES = tuple(KINDS)
_KIND_OF = {name: kind for kind, name in enumerate(KINDS)}
CLICKOUT = 0
HOTEL_KINDS = 6

MAX_TIMESTAMP = 2**33 - 1  # the year 2242: anything later is in milliseconds
MAX_STEP = 2**31 - 1
MAX_PRICE = 1e9
PRICE_RANGE = f"must be from 0 to {MAX_PRICE:,.0f}"
NOT_SECONDS = "which is no Unix time in whole seconds"
NOT_AN_ACTION = f"which is none of {', '.join(ACTION_TYPES)}"


class Action(NamedTuple):
    """Sorting actions puts them in order of timestamp, then step."""

    timestamp: int
    step: int
    session_id: str
    kind: int  # a place in ACTION_TYPES
    reference: str  # "" where there is none
    city: str
    hotels: Sequence[str]  # the list that a clickout was made from
    prices: Sequence[float]


class Search(NamedTuple):
    """A list of distinct hotels as displayed: a clickout, less what was clicked."""

    timestamp: int
    step: int
    session_id: str
    city: str
    platform: str
    device: str
    filters: set[str]
    hotels: Sequence[str]
    prices: Sequence[float]  # NaN where unknown


def kind_of(action_type: str) -> int:
    """-1 if there is no such action."""
    return _KIND_OF.get(action_type.strip().casefold(), -1)


def listing(impressions: str, prices: str) -> tuple[list[str], list[float]]:
    """The hotels and prices of a clickout. A hotel that is listed twice keeps its first place."""
    if not impressions:
        return [], []
    hotels = list(map(str.strip, impressions.split("|")))
    if "" in hotels:
        raise ValueError("impressions has an empty id")
    try:
        amounts = list(map(float, prices.split("|"))) if prices else [nan] * len(hotels)
    except ValueError:
        raise ValueError("prices must be numbers such as 80|95.5") from None
    if len(amounts) != len(hotels):
        raise ValueError(f"there are {len(hotels)} impressions but {len(amounts)} prices")
    if prices and (isnan(sum(amounts)) or min(amounts) < 0 or max(amounts) > MAX_PRICE):
        raise ValueError(f"prices {PRICE_RANGE}")
    if len(set(hotels)) == len(hotels):
        return hotels, amounts
    distinct = list(dict.fromkeys(hotels))
    first = dict(zip(reversed(hotels), reversed(amounts), strict=True))
    return distinct, [first[hotel] for hotel in distinct]
