"""The typical rival that an explanation holds an offer against, one feature at a time."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.encoding import SECONDS_A_DAY, UNKNOWN


def typical(feature: Feature, rivals: Array) -> Array:
    """The middle of a feature's columns, `[rival, column]`, whatever the rivals' order."""
    if feature.kind == "categorical":
        codes, counts = np.unique(rivals, return_counts=True)
        # Of equally common levels, the first is the commonest in training; unknown comes last.
        return codes[[np.argmax(counts - (codes == UNKNOWN) / 2)]]
    if feature.kind == "list":
        distances = rivals @ (len(rivals) - 2 * rivals.sum(0))  # to all rivals, less a constant
        return np.array(max(rivals[distances == distances.min()].tolist()))
    known = np.sort(rivals[~np.isnan(rivals)])
    if not len(known):
        return np.array([np.nan])
    if feature.period and feature.kind == "numeric":
        # A median cuts the circle somewhere; take the value nearest to the mean direction.
        turns = np.exp(2j * np.pi * (known % feature.period / feature.period))
        return known[[np.argmax((turns * turns.sum().conjugate()).real.round(9))]]
    lower, upper = known[(len(known) - 1) // 2], known[len(known) // 2]
    # Halfway between two dates is a time of day that neither has.
    return np.array([lower if feature.kind == "date" else lower / 2 + upper / 2])


def readable(feature: Feature, columns: Array) -> Any:
    """One row's columns as a request would spell them; None for a gap or an unknown level."""
    if feature.kind == "list":
        return [level for level, held in zip(feature.levels, columns, strict=True) if held]
    value = float(columns[0])
    if feature.kind == "categorical":
        return None if value == UNKNOWN else feature.levels[int(value) - 1]
    if np.isnan(value):
        return None
    if feature.kind == "date":
        moment = datetime(1970, 1, 1) + timedelta(seconds=int(value * SECONDS_A_DAY + 0.5))
        return moment.isoformat().removesuffix("T00:00:00")
    return value
