"""The logit's coefficient table: standard errors and willingness to pay."""

from typing import NamedTuple

import numpy as np

from choicerank.training.report.evidence import Logit


class Coefficient(NamedTuple):
    name: str
    value: float
    error: float
    z: float
    willingness: float | None  # to pay for one unit more, in the price's units
    willingness_error: float | None


def coefficients(logit: Logit) -> list[Coefficient]:
    names = [name for name, _ in logit.coefficients]
    values = np.array([value for _, value in logit.coefficients], dtype=float)
    covariance = np.reshape(logit.covariance, (len(names), len(names)))
    # Where dearer offers are chosen more, the ratio has no meaning.
    price = names.index(logit.price) if logit.price in names else None
    rows = []
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(covariance.diagonal())
        for at, name in enumerate(names):
            willingness = error = None
            if price is not None and price != at and values[price] < 0:
                willingness = -values[at] / values[price]
                gradient = -np.array([1, willingness]) / values[price]  # the delta method
                error = np.sqrt(gradient @ covariance[np.ix_([at, price], [at, price])] @ gradient)
            z = values[at] / errors[at]
            rows.append(Coefficient(name, values[at], errors[at], z, willingness, error))
    return rows
