"""How each feature's recent values differ from training's, in words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.profile import BINS, FIRST, GAP, ODD

Kind = Literal["gaps", "unseen", "shifted", "refused", "nll", "calibration", "feedback"]

FEWEST_SEARCHES = 100
# The least change in a share of values that matters, before allowing for chance.
_GAPS, _ODD, _SHIFT = 0.1, 0.02, 0.25
_SURE = 4.0  # standard errors


class Finding(NamedTuple):
    kind: Kind
    feature: str | None
    message: str


def feature_findings(
    features: Sequence[Feature],
    counts: Array,
    searches: int,
    profile: Mapping[str, Sequence[float]],
) -> Iterator[Finding]:
    """`counts` are a `Binner`'s. Offers of one search are alike, so chance goes by `searches`."""
    if searches < FEWEST_SEARCHES:
        return
    for feature, row in zip(features, counts, strict=True):
        now = row / row.sum()
        # A release of format 1 has no profile: only what training cannot have had is news.
        assumed = np.where(np.arange(len(now)) == ODD, 0.1, now)
        assumed[GAP] *= feature.optional
        if finding := _finding(
            feature, now, np.array(profile.get(feature.name, assumed)), searches
        ):
            yield finding


def _finding(feature: Feature, now: Array, then: Array, searches: int) -> Finding | None:
    def has_grown(at: int, least: float) -> bool:
        middle = (now[at] + then[at]) / 2
        return bool(
            now[at] - then[at] > least + _SURE * math.sqrt(middle * (1 - middle) / searches)
        )

    def against(at: int) -> str:
        return f"{now[at]:.0%} of values, against {then[at]:.0%} in training"

    name = feature.name
    if has_grown(GAP, _GAPS):
        return Finding("gaps", name, f"{name} is missing in {against(GAP)}.")
    if feature.kind == "categorical" and has_grown(ODD, _ODD):
        fallen = np.argmax((then - now)[FIRST:])
        rarer = (
            f" {feature.levels[fallen]!r} fell the most." if fallen < len(feature.levels) else ""
        )
        return Finding("unseen", name, f"{name} has an unseen level in {against(ODD)}.{rarer}")
    if np.abs(now - then).sum() / 2 < _SHIFT + math.sqrt(np.count_nonzero(then) / searches):
        return None
    at = int(np.argmax(now - then))
    return Finding("shifted", name, f"{name} is {_bin_in_words(feature, at)} in {against(at)}.")


def _bin_in_words(feature: Feature, at: int) -> str:
    if at == GAP:
        return "missing"
    if feature.kind == "categorical":
        is_named = FIRST <= at < min(FIRST + len(feature.levels), BINS - 1)
        return repr(feature.levels[at - FIRST]) if is_named else "a rare level"
    if feature.kind != "numeric" or not (summary := feature.summary):
        return "present"
    edges = [summary.minimum, summary.low, summary.median, summary.high, summary.maximum]
    if at == ODD:
        return f"outside its usual range of {edges[0]:g} to {edges[-1]:g}"
    return f"between {edges[at - FIRST]:g} and {edges[at - FIRST + 1]:g}"
