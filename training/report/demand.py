"""How well conversion is predicted, and how it answers to prices."""

from dataclasses import replace

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.export.release import Built
from choicerank.training.predict import conversions
from choicerank.training.report.bootstrap import Interval, bootstrap, interval
from choicerank.training.report.evidence import DemandEvidence

_FEWEST_SEARCHES, _MOST_SEARCHES = 50, 20_000
_BINS = 5
_STEP = 0.05


def demand_evidence(built: Built, choices: Choices, test: Array) -> DemandEvidence | None:
    if not built.demand:
        return None
    sets = choices.showing_demand(test)
    if not (is_held_out := len(sets) >= _FEWEST_SEARCHES):
        sets = choices.showing_demand(np.arange(len(choices)))
    data = built.data.subset(sets[:: 1 + len(sets) // _MOST_SEARCHES])
    every = np.arange(len(data))
    predicted, booked = conversions(built.release.model(), data), np.isin(every, data.booked(every))
    weights = np.where(booked, 1, 1 / choices.spec.data.unbooked_rate)
    weights = weights if data.weights is None else weights * data.weights

    def compared(part: Array) -> tuple[float, Interval]:
        mean = np.average(predicted[part], weights=weights[part])
        return float(mean), interval(bootstrap({"": booked[part]}, weights[part])[""])

    mean, observed = compared(every)
    return DemandEvidence(
        searches=len(data),
        is_held_out=is_held_out,
        predicted=mean,
        booked=observed,
        bins=list(map(compared, np.array_split(predicted.argsort(), _BINS))),
        elasticity=_elasticity(built, data, weights),
    )


def _elasticity(built: Built, data: ChoiceSets, weights: Array) -> Interval | None:
    """It is about proportional to λ, whose error gives its interval."""
    if not (built.demand and data.schema.price):
        return None
    at, totals = data.schema.column(data.schema.price), []
    for factor in 1 + _STEP, 1 - _STEP:
        columns = list(data.alternative_columns)
        columns[at] = columns[at] * factor
        repriced = replace(data, alternative_columns=columns)
        totals.append(weights @ conversions(built.release.model(), repriced))
    value = float(np.log(totals[0] / totals[1]) / (2 * _STEP))
    reach = abs(value) * 1.96 * built.demand.slope_error / float(built.demand.demand.constants[1])
    return Interval(value, value - reach, min(0.0, value + reach))
