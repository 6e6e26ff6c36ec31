"""What a training run measured, as plain data for its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.report.bootstrap import Interval

METRICS = ("nll", "top1", "top5", "mrr")


@dataclass(frozen=True, kw_only=True)
class SetScores:
    """One value for each test set, in one order for every model. A metric is the set's mean."""

    weight: Array  # the choices made in the set
    nll: Array | None  # None for an ordering that gives no probabilities
    top1: Array
    top5: Array
    mrr: Array


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """One value for each row of the test sets."""

    predicted: Array  # the model's probability
    chosen: Array  # the row's share of its set's choices
    weight: Array | None = None  # the choices made in the row's set; 1 where not given


@dataclass(frozen=True, kw_only=True)
class Latency:
    seconds: float
    alternatives: int  # the size of the set that was scored
    within_budget: bool


@dataclass(frozen=True, kw_only=True)
class ModelEvidence:
    """A baseline needs only the first two fields."""

    scores: SetScores | None = None  # None where nothing was held out
    top_n: Sequence[float] = ()  # the share of choices among the first 1, 2, ... places
    calibration: Calibration | None = None
    beats_uniform: bool = True
    train_nll: Sequence[float] = ()  # at each check for early stopping
    validation_curve: Sequence[float] = ()  # NLL, likewise
    validation_nll: float | None = None  # what the default model was chosen by
    file_bytes: int | None = None
    latency: Latency | None = None
    wrong_signs: dict[str, float] = field(default_factory=dict)  # share of offers, by feature


class Meaning(NamedTuple):
    """A change of `step` in a column, in words, and the opposite change."""

    more: str
    less: str | None = None
    step: float = 1.0


@dataclass(frozen=True, kw_only=True)
class DemandEvidence:
    searches: int
    is_held_out: bool
    predicted: float  # the mean conversion
    booked: Interval
    bins: Sequence[tuple[float, Interval]]  # fifths of the searches: predicted, and booked
    elasticity: Interval | None  # to a rise in all prices


@dataclass(frozen=True, kw_only=True)
class Logit:
    """The plain multinomial logit, fitted with no penalty."""

    coefficients: Sequence[tuple[str, float]]  # in the data's units
    covariance: Array  # of the coefficients, in their order
    price: str | None  # the coefficient that willingness to pay is measured in
    log_likelihood: float
    currency: str | None = None  # the price's unit
    meanings: dict[str, Meaning] = field(default_factory=dict)  # of those that can be paid for
    constant: Sequence[str] = ()  # columns that never vary within a set
    collinear: Sequence[str] = ()  # columns that the others determine


@dataclass(frozen=True, kw_only=True)
class Evidence:
    models: dict[str, ModelEvidence]
    baselines: dict[str, ModelEvidence] = field(default_factory=dict)
    clusters: Array | None = None  # by test set: sets with one code are resampled together
    logit: Logit | None = None
    demand: DemandEvidence | None = None
    split: dict[str, int] = field(default_factory=dict)  # the sets in each part, by its name
    notes: Sequence[str] = ()
