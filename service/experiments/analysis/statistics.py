"""Inference that may be repeated as often as one likes while an experiment runs.

The user is the unit. Each belongs to the stage and arm of their first ranking, and arms are only
ever compared within a stage, so a ramp during a drift in conversion favours none of them.

A ramp ends the window of every user, moved or not. Following a moved user would credit one arm with
another's work, and ending only the moved users' windows would punish the arm that shrinks.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from choicerank.service.scoring.engine.runtime import Array

ALPHA = 0.05
RATIO_ALARM = 0.001
CAP_PERCENTILE = 99
_LIFT_SCALE = 0.2  # the size of lift that the interval is tuned to; it is valid for every size
_RATIO_PRIOR = 200.0  # the same for the sample ratio, as a number of users
_PREFERENCE_PRIOR = 60.0  # and for the preference between interleaved arms

VISIT = np.dtype([("user", "u8"), ("at", "f8"), ("stage", "u2"), ("arm", "u1")])
PURCHASE = np.dtype([("user", "u8"), ("at", "f8"), ("stage", "u2"), ("value", "f8")])


class Users(NamedTuple):
    first: Array  # each one's first VISIT
    cut_short: Array  # whether a ramp ended their window early
    bookings: Array  # within the window
    value: Array
    late: Array  # bookings after the window, had there been no ramp


class Tally(NamedTuple):
    """An outcome summed over users, `[stage, arm]`."""

    users: Array
    total: Array
    squares: Array


class Lift(Struct, frozen=True):
    """Relative to the control: 0.1 is 10% more. None is unbounded, as when it has no bookings."""

    estimate: float | None
    low: float
    high: float | None


def attribute(visits: Array, purchases: Array, window: float) -> Users:
    """Credit each purchase to its user, who is among `visits`, if it came within the window."""
    in_time = visits[np.argsort(visits["at"], kind="stable")]
    users, rows = np.unique(in_time["user"], return_index=True)
    first = in_time[rows]
    window_end, stage_end = first["at"] + window, _stage_ends(in_time, first["stage"])
    buyer = np.searchsorted(users, purchases["user"])
    late = purchases["at"] > window_end[buyer]
    # Workers follow a ramp a moment apart, so the time alone does not tell a ranking's stage.
    in_stage = (purchases["at"] < stage_end[buyer]) & (purchases["stage"] == first["stage"][buyer])
    counted = in_stage & ~late
    bookings = np.bincount(buyer[counted], minlength=len(users))
    value = np.bincount(buyer[counted], purchases["value"][counted], minlength=len(users))
    late_bookings = np.bincount(buyer[late], minlength=len(users))
    return Users(first, stage_end < window_end, bookings, value, late_bookings)


def value_cap(value: Array) -> float | None:
    """The most that one user counts for. It is blind to arms, and never the one largest value."""
    spent = value[value > 0]
    return float(np.percentile(spent, CAP_PERCENTILE, method="lower")) if len(spent) else None


def tally(first: Array, outcome: Array, shape: tuple[int, int]) -> Tally:
    cell = first["stage"].astype(int) * shape[1] + first["arm"]
    sums = (np.bincount(cell, each, math.prod(shape)) for each in (None, outcome, outcome**2))
    return Tally(*(each.reshape(shape) for each in sums))


def lifts(outcome: Tally) -> list[Lift | None]:
    """Each arm after the first, against the first. The arms share the error rate equally."""
    arms = outcome.users.shape[1]
    return [_lift(outcome, arm, ALPHA / (arms - 1)) for arm in range(1, arms)]


def winner(against_control: list[Lift | None]) -> int | None:
    """The arm furthest ahead of the control, or the control (0) once it beats every other."""
    compared = {arm: lift for arm, lift in enumerate(against_control, start=1) if lift}
    if ahead := {arm: lift.low for arm, lift in compared.items() if lift.low > 0}:
        return max(ahead, key=ahead.__getitem__)
    return 0 if all(map(is_worse, against_control)) else None


def is_worse(lift: Lift | None) -> bool:
    return lift is not None and lift.high is not None and lift.high < 0


def boundary(error: float, alpha: float) -> float:
    """The standard errors that an estimate must clear: Robbins's normal-mixture boundary."""
    information = (_LIFT_SCALE / error) ** 2
    return math.sqrt((1 + 1 / information) * math.log((1 + information) / alpha**2))


def sample_ratio_p(users: Array, shares: Array) -> float:
    """A p-value, valid at any time, for users arriving in the planned `[stage, arm]` shares.

    It is one over the Bayes factor of Dirichlet-distributed shares against the planned ones.
    """
    log_factor = 0.0
    for counts, planned in zip(users, shares, strict=True):
        if counts[planned == 0].any():
            return 0.0
        log_factor += math.lgamma(_RATIO_PRIOR) - math.lgamma(_RATIO_PRIOR + counts.sum())
        for count, share in zip(counts[planned > 0], planned[planned > 0], strict=True):
            prior = _RATIO_PRIOR * share
            log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return math.exp(-max(log_factor, 0.0))


def preference(wins: Array) -> Lift | None:
    """The share of users who prefer the second arm, with an interval that is valid at any time.

    The interval holds every share that a beta mixture of others does not beat by 1 / ALPHA.
    """
    if not wins.any():
        return None
    prior, shares = _PREFERENCE_PRIOR / 2, np.linspace(0, 1, 2001)[1:-1]
    log_mixture = sum(math.lgamma(prior + each) - math.lgamma(prior) for each in wins)
    log_mixture += math.lgamma(2 * prior) - math.lgamma(2 * prior + wins.sum())
    log_ratios = log_mixture - wins[0] * np.log1p(-shares) - wins[1] * np.log(shares)
    kept = shares[log_ratios <= max(-math.log(ALPHA), log_ratios.min())]
    return Lift(float(wins[1] / wins.sum()), float(kept[0]), float(kept[-1]))


def users_to_decide(estimate: float, low: float, high: float, users: int) -> int | None:
    """About how many more users would part the interval from zero, if the estimate holds."""
    reach = estimate - low if estimate > 0 else high - estimate
    return round(users * max((reach / estimate) ** 2 - 1, 0.1)) if estimate else None


def _stage_ends(in_time: Array, stages: Array) -> Array:
    """When a later stage first served anyone: by the servers' clocks, which also time bookings."""
    latest_stage = np.maximum.accumulate(in_time["stage"])
    return np.append(in_time["at"], np.inf)[np.searchsorted(latest_stage, stages, side="right")]


def _lift(outcome: Tally, arm: int, alpha: float) -> Lift | None:
    shared = (outcome.users[:, [0, arm]] > 0).all(1)
    users, total, squares = (each[shared][:, [0, arm]] for each in outcome)
    if not total.any():
        return None
    both = users.sum(1)
    weights = users.prod(1) / both  # Mantel and Haenszel's
    weights /= weights.sum()
    means, pooled_mean = total / users, total.sum(1) / both
    # An arm with few bookings would understate its own variance, so the pooled one is a floor.
    pooled_variance = squares.sum(1) / both - pooled_mean**2
    variances = np.maximum(squares / users - means**2, pooled_variance[:, None])
    control, treated = (weights @ means).tolist()
    control_variance, treated_variance = (weights**2 @ (variances / users)).tolist()
    if min(control_variance, treated_variance) <= 0:
        return None
    error = math.sqrt(control_variance + treated_variance) / float(weights @ pooled_mean)
    z_squared = boundary(error, alpha) ** 2
    # Fieller's interval: every ratio r with (treated - r control)² within z² of its variance.
    a = control**2 - z_squared * control_variance
    b = control * treated
    c = treated**2 - z_squared * treated_variance
    far = b + math.sqrt(max(b**2 - a * c, 0.0))
    return Lift(
        estimate=treated / control - 1 if control else None,
        low=c / far - 1 if c > 0 else -1.0,
        high=far / a - 1 if a > 0 else None,
    )
