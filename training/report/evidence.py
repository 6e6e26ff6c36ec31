"""What a training run measured, as plain data for its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from choicerank.service.scoring.engine.runtime import Array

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
    train_nll: Sequence[float] = ()  # at each check for early stopping
    validation_curve: Sequence[float] = ()  # NLL, likewise
    validation_nll: float | None = None  # what the default model was chosen by
    file_bytes: int | None = None
    latency: Latency | None = None
    wrong_signs: dict[str, float] = field(default_factory=dict)  # share of offers, by feature


@dataclass(frozen=True, kw_only=True)
class Logit:
    """The plain multinomial logit, fitted with no penalty."""

    coefficients: Sequence[tuple[str, float]]  # in the data's units
    covariance: Array  # of the coefficients, in their order
    price: str | None  # the coefficient that willingness to pay is measured in
    log_likelihood: float
    constant: Sequence[str] = ()  # columns that never vary within a set
    collinear: Sequence[str] = ()  # columns that the others determine


@dataclass(frozen=True, kw_only=True)
class Evidence:
    models: dict[str, ModelEvidence]
    baselines: dict[str, ModelEvidence] = field(default_factory=dict)
    clusters: Array | None = None  # by test set: sets with one code are resampled together
    logit: Logit | None = None
    split: dict[str, int] = field(default_factory=dict)  # the sets in each part, by its name
    notes: Sequence[str] = ()
