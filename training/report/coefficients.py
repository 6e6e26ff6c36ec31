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


class Worth(NamedTuple):
    """That `change` is worth so much of the price, with a 95% interval."""

    change: str
    value: float
    low: float
    high: float


def worths(logit: Logit) -> list[Worth]:
    """Only where both the price's effect and the feature's are clear of zero."""
    rows = {row.name: row for row in coefficients(logit)}
    if logit.price not in rows or not rows[logit.price].z < -1.96:
        return []
    found = []
    for name, (more, less, step) in logit.meanings.items():
        row = rows.get(name)
        if not row or row.willingness is None or row.willingness_error is None:
            continue
        value, reach = row.willingness * step, 1.96 * row.willingness_error * step
        change, value = (less, -value) if value < 0 and less else (more, value)
        if abs(value) > reach:
            found.append(Worth(change, value, value - reach, value + reach))
    return found
