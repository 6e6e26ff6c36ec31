"""Searches and what was recalled for them, as named columns. A request is a batch of one."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.requests.encoding import SECONDS_A_DAY
from choicerank.service.scoring.sources.trivago.actions import Search
from choicerank.service.scoring.sources.trivago.catalogue import TOTAL_UNIT, Catalogue, place_key
from choicerank.service.scoring.sources.trivago.traveller import (
    COUNTS,
    HOTEL_COUNTS,
    MEASURES,
    Recollection,
)

CATEGORIES = ("city", "country", "platform", "device", "last_action")
ABSOLUTE_TIMES = ("timestamp", "day", "visit_start")  # out of range next month, so not modelled

_MAX_COUNT = np.iinfo(np.int16).max
_CENT = 0.01
_USUAL_LIST = 25
_PRIOR_CLICKS = 2  # a hotel seen a few times stays near the average

# A hotel's totals over all users, from its catalogue row and the time of the search.
Totals = Callable[[Array, Array], Array]


class Columns(NamedTuple):
    """Numbers are rounded to float32 here, so a stored table holds just what a request gets."""

    sizes: Array  # by search
    alternatives: dict[str, Array]  # by hotel listed
    context: dict[str, Array]  # by search


def derive(
    searches: Sequence[Search],
    recalled: Sequence[Recollection],
    catalogue: Catalogue,
    totals: Totals | None = None,
) -> Columns:
    """No search may be empty. Without `totals`, the frozen ones are used."""
    sizes = np.array([len(search.hotels) for search in searches])
    starts = np.cumsum(sizes) - sizes
    owner = np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(owner)) - starts[owner]
    rows = catalogue.rows(chain.from_iterable(search.hotels for search in searches))
    price = np.fromiter(chain.from_iterable(search.prices for search in searches), np.float64)

    context = _circumstances(searches, recalled, catalogue)
    context["hotels_listed"] = _counts(sizes)
    context["lowest_price"] = np.fmin.reduceat(price, starts)
    context["highest_price"] = np.fmax.reduceat(price, starts)
    times = context["timestamp"][owner]
    shown, clicks, expected, priced, log_price = (totals or catalogue.frozen_totals)(rows, times).T
    usual_price = np.exp(log_price / TOTAL_UNIT / np.where(priced, priced, np.nan))
    stars, rating, amenities, *groups = catalogue.traits[rows].T

    def price_over(other: Array) -> Array:
        ratio: Array = np.maximum(price, _CENT) / np.maximum(other, _CENT)
        return ratio

    alternatives = {
        "position": _counts(place + 1),
        "reciprocal_position": 1 / (place + 1),
        "price": price,
        "price_to_lowest": price_over(context["lowest_price"][owner]),
        "price_to_highest": price_over(context["highest_price"][owner]),
        "price_to_clicked": price_over(context["clicked_price_mean"][owner]),
        "price_to_usual": price_over(usual_price),
        "times_shown": shown.astype(np.float64),
        "click_rate": (clicks + _PRIOR_CLICKS) / (shown + _PRIOR_CLICKS * _USUAL_LIST),
        "click_lift": (clicks + _PRIOR_CLICKS) / (expected / TOTAL_UNIT + _PRIOR_CLICKS),
        **_attention(recalled, starts, owner, place),
        "stars": np.where(stars, stars, np.nan),
        "rating": rating,
        "amenities": amenities,
        **{f"amenity_group_{at}": group for at, group in enumerate(groups, start=1)},
    }
    return Columns(sizes, _rounded(alternatives), _rounded(context))


def _attention(
    recalled: Sequence[Recollection], starts: Array, owner: Array, place: Array
) -> dict[str, Array]:
    """What this user did with each hotel, and where it stands from the one last touched."""
    touched = np.array([row for each in recalled for row in each.touched], np.int64)
    touched = touched.reshape(-1, 2 + len(HOTEL_COUNTS)).T
    at = np.repeat(starts, [len(each.touched) for each in recalled]) + touched[0]
    counts = np.zeros((len(HOTEL_COUNTS), len(place)), np.int16)
    counts[:, at] = _counts(touched[2:])
    recency = np.zeros(len(place))
    recency[at] = 1 / (1 + touched[1])
    last = np.array([each.last_place for each in recalled])[owner]
    distance = np.where(last < 0, np.nan, place - last)
    nearness = 1 / np.maximum(np.abs(distance), 1)
    shown_before = chain.from_iterable(each.shown_before for each in recalled)
    return {
        "last_touched": (distance == 0).astype(np.int8),
        "touch_recency": recency,
        "places_after_last": distance,
        "nearness_after_last": np.where(distance > 0, nearness, 0),
        "nearness_before_last": np.where(distance < 0, nearness, 0),
        "shown_before": np.fromiter(shown_before, np.int8),
        **dict(zip(HOTEL_COUNTS, counts, strict=True)),
    }


def _circumstances(
    searches: Sequence[Search], recalled: Sequence[Recollection], catalogue: Catalogue
) -> dict[str, Array]:
    timestamps, steps, _, cities, platforms, devices, filters, _, _ = zip(*searches, strict=True)
    measures, counts, last_actions, *_ = zip(*recalled, strict=True)
    countries = [city.rpartition(",")[2].strip() if "," in city else "" for city in cities]
    labels = np.array([cities, countries, platforms, devices, last_actions], dtype=object)
    places = [catalogue.names.places.get(place_key(city), (np.nan, np.nan)) for city in cities]
    latitude, longitude = np.array(places).T
    active = np.zeros((len(catalogue.names.filter_groups), len(searches)), np.int16)
    for at, names in enumerate(filters):
        for name in names & catalogue.group_of_filter.keys() if names else ():
            active[catalogue.group_of_filter[name], at] += 1
    columns = {
        **dict(zip(CATEGORIES, labels, strict=True)),
        "latitude": latitude,
        "longitude": longitude,
        "timestamp": np.array(timestamps),
        "day": np.array(timestamps) // SECONDS_A_DAY,
        "step": np.array(steps, np.int32),
        **dict(zip(MEASURES, np.array(measures, np.float64).T, strict=True)),
        **dict(zip(COUNTS, _counts(np.array(counts).T), strict=True)),
        **{f"filter_group_{at}": group for at, group in enumerate(active, start=1)},
    }
    return columns | {"visit_start": columns["visit_start"].astype(np.int64)}


def _counts(values: Array) -> Array:
    counts: Array = np.minimum(values, _MAX_COUNT).astype(np.int16)
    return counts


def _rounded(columns: dict[str, Array]) -> dict[str, Array]:
    return {
        name: values.astype(np.float32) if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }
