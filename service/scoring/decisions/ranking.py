"""From probabilities to the page that is returned, and its chance of a booking."""

from collections.abc import Sequence
from itertools import count
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from choicerank.service.scoring.decisions.maximizing import Response, best_order
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.decisions.rules import Rules
from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.demand import Demand, attention, inclusive_value, pull_at
from choicerank.service.scoring.engine.model import Model, Scored
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.requests.request import ChoiceSet
from choicerank.service.scoring.requests.warnings import RequestWarning

_FIXED_CONVERSION = Response(0.0, 0.0)


class Ranked(Struct, gc=False, omit_defaults=True):
    """An offer at its place on the page."""

    id: Annotated[str | int, Meta(description="As it was sent.")]
    rank: Annotated[int, Meta(description="Its place on the page, from 1.")]
    probability: Annotated[
        float, Meta(description="Its share among those who book, with no pull of position.")
    ]
    booking_probability: Annotated[
        float | None,
        Meta(description="Its chance of being booked on this page, if the release knows demand."),
    ] = None


class Page(NamedTuple):
    order: Array  # the rows that are shown, from the top
    probabilities: Array  # by row
    conversion: float | None = None
    booking_probabilities: Array | None = None  # by place
    warnings: Sequence[RequestWarning] = ()  # of a stored policy

    def ranking(self, ids: Sequence[str | int]) -> list[Ranked]:
        shown = map(ids.__getitem__, self.order.tolist())
        columns = [count(1), self.probabilities.take(self.order).tolist()]
        if self.booking_probabilities is not None:
            columns.append(self.booking_probabilities.tolist())
        return list(map(Ranked, shown, *columns))


class Arranger:
    """Makes the pages of one model. Without one, it keeps the order as listed."""

    def __init__(self, model: Model | None) -> None:
        self._demand = model.demand if model else None
        learned = np.exp(model.entry.position_pull if model else ())
        self._pull = self._demand.pull if self._demand else np.minimum.accumulate(learned)

    def page(
        self,
        scored: Scored,
        top_k: int | None = None,
        *,
        preference: Array | None = None,
        rules: Rules | None = None,
        values: Array | None = None,
    ) -> Page:
        """By default the likeliest come first, and ties keep the listed order.

        `preference` is another order of all rows, and `values` what to earn most of.
        """
        probabilities = scored.probabilities
        likeliest = (-probabilities).argsort(kind="stable")
        plain = likeliest[:top_k]
        wanted = likeliest if preference is None else preference
        order = rules.page_of(wanted) if rules else wanted[:top_k]
        response = None
        if self._demand and scored.demand is not None and len(plain):
            response = _response(self._demand, scored.demand, probabilities, plain)
        if rules and values is not None and len(plain):
            # With no learned pull, every order of the same offers would earn the same.
            pull = self._pull if len(self._pull) else 1 / np.arange(1, len(plain) + 1)
            beliefs = response or _FIXED_CONVERSION
            order = best_order(probabilities, values, pull, *beliefs, order, *rules.tables)
        if not response:
            return Page(order, probabilities, 0.0 if self._demand else None)
        return Page(order, probabilities, *_bookings(probabilities, order, self._pull, *response))

    def under(
        self, policy: Policy | None, choices: ChoiceSet, scored: Scored, *, is_stored: bool = False
    ) -> Page:
        """`choices` must have been read with the policy's fields."""
        if policy is None:
            return self.page(scored, choices.top_k)
        rules = Rules(policy, choices, is_stored=is_stored)
        page = self.page(scored, choices.top_k, rules=rules, values=rules.values)
        return page._replace(warnings=rules.warnings) if rules.warnings else page


def _response(demand: Demand, terms: Array, probabilities: Array, plain: Array) -> Response:
    """The plain ranking converts as the demand model says, and others by their attention."""
    appeals = terms[:, 0].copy()
    appeals.sort()
    return Response(
        *_offset(appeals, terms, probabilities, plain, demand.pull, demand.constants[1])
    )


@kernel
def _offset(
    appeals: Array, terms: Array, probabilities: Array, plain: Array, pull: Array, slope: float
) -> tuple[float, float]:
    inclusive = inclusive_value(appeals, pull, len(plain))
    drawn = attention(probabilities, plain, pull)
    return terms[:, 1].mean() + slope * (inclusive - np.log(drawn)), slope


@kernel
def _bookings(
    probabilities: Array, order: Array, pull: Array, offset: float, slope: float
) -> tuple[float, Array]:
    drawn = attention(probabilities, order, pull) + 1e-300
    conversion = 1 / (1 + np.exp(-offset - slope * np.log(drawn)))
    by_place = np.empty(len(order))
    for place, row in enumerate(order):
        by_place[place] = conversion * pull_at(pull, place) * probabilities[row] / drawn
    return conversion, by_place
