"""What one user has done so far. It is told of actions in order, so it cannot know a later one."""

from math import isnan, nan
from typing import NamedTuple

from choicerank.service.scoring.requests.encoding import level_of
from choicerank.service.scoring.sources.trivago.actions import (
    CLICKOUT,
    HOTEL_KINDS,
    KINDS,
    Action,
    Search,
)

_KIND_NAMES = tuple(KINDS.values())
_UNTOUCHED = [0] * HOTEL_KINDS

# The names of what `Traveller.recall` gives, in its order.
MEASURES = (
    "adjusted_step",
    "visit_start",
    "visit_seconds",
    "seconds_since_action",
    "seconds_since_clickout",
    "clickout_visit_share",
    "clicked_price_sum",
    "clicked_price_mean",
)
COUNTS = (
    "visits",
    "clickout_visits",
    "cities_searched",
    "visit_hotels_clicked",
    "user_hotels_clicked",
    *(f"{scope}_{kind}" for scope in ("visit", "user") for kind in _KIND_NAMES),
)
HOTEL_COUNTS = tuple(
    f"{scope}_hotel_{kind}" for scope in ("visit", "user") for kind in _KIND_NAMES[:HOTEL_KINDS]
)


class Recollection(NamedTuple):
    """The past, as it bears on one search."""

    measures: tuple[float, ...]
    counts: tuple[int, ...]
    last_action: str
    last_place: int  # in the list, of the hotel last touched; -1 if it is not there
    touched: list[tuple[int, ...]]  # a hotel's place, other hotels touched since, HOTEL_COUNTS
    shown_before: list[bool]  # by hotel: it was in the list of the visit's previous clickout


class _Tally:
    """Counts over one visit, or over all of them."""

    __slots__ = ("actions", "clicked", "hotels")

    def __init__(self) -> None:
        self.actions = [0] * len(KINDS)
        self.hotels: dict[str, list[int]] = {}
        self.clicked: set[str] = set()


class _Visit(_Tally):
    __slots__ = ("earlier_steps", "last_list", "start", "step")

    def __init__(self, start: int) -> None:
        super().__init__()
        self.start = start
        self.step = 0
        self.earlier_steps = 0  # made before the step count last restarted
        self.last_list: frozenset[str] = frozenset()


class Traveller:
    def __init__(self) -> None:
        self._all = _Tally()
        self._visits: dict[str, _Visit] = {}
        self._cities: set[str] = set()
        self._clickout_visits = 0
        self._clicked_prices: list[float] = []
        self._last_time = self._last_clickout_time = nan
        self._last_action = "none"
        self._last_hotel = ""
        self._turn = 0  # rises whenever attention moves to another hotel
        self._turn_of: dict[str, int] = {}

    def observe(self, action: Action) -> None:
        timestamp, step, session_id, kind, reference, city, hotels, prices = action
        visit = self._visits.get(session_id)
        if visit is None:
            visit = self._visits[session_id] = _Visit(timestamp)
        if step < visit.step:
            visit.earlier_steps += visit.step
        visit.step = step
        self._cities.add(city)
        self._last_time, self._last_action = timestamp, _KIND_NAMES[kind]
        if kind == CLICKOUT:
            self._last_clickout_time = timestamp
            self._clickout_visits += not visit.actions[CLICKOUT]
            visit.last_list = frozenset(hotels)
            if reference in visit.last_list and not isnan(price := prices[hotels.index(reference)]):
                self._clicked_prices.append(price)

        about_hotel = reference and kind < HOTEL_KINDS
        for tally in visit, self._all:
            tally.actions[kind] += 1
            if about_hotel:
                tally.hotels.setdefault(reference, _UNTOUCHED.copy())[kind] += 1
                if kind == CLICKOUT:
                    tally.clicked.add(reference)
        if about_hotel and reference != self._last_hotel:
            self._turn += 1
            self._last_hotel, self._turn_of[reference] = reference, self._turn

    def recall(self, search: Search) -> Recollection:
        """The visit and city of the search itself count: they are known before the click."""
        now, user = search.timestamp, self._all
        visit = self._visits.get(search.session_id) or _Visit(now)
        visits = len(self._visits) + (search.session_id not in self._visits)
        spent = sum(self._clicked_prices)
        measures = (
            search.step + visit.earlier_steps + (visit.step if search.step < visit.step else 0),
            visit.start,
            now - visit.start,
            now - self._last_time,
            now - self._last_clickout_time,
            self._clickout_visits / visits,
            spent,
            spent / len(self._clicked_prices) if self._clicked_prices else nan,
        )
        counts = (
            visits,
            self._clickout_visits,
            len(set(map(level_of, self._cities | {search.city})) - {""}),
            len(visit.clicked),
            len(user.clicked),
            *visit.actions,
            *user.actions,
        )
        touched = [
            (
                place,
                self._turn - self._turn_of[hotel],
                *visit.hotels.get(hotel, _UNTOUCHED),
                *user.hotels[hotel],
            )
            for place, hotel in enumerate(search.hotels)
            if hotel in user.hotels
        ]
        last_place = next((place for place, turns_ago, *_ in touched if not turns_ago), -1)
        shown_before = list(map(visit.last_list.__contains__, search.hotels))
        return Recollection(measures, counts, self._last_action, last_place, touched, shown_before)
