"""Counting the values that training did not prepare a release for, many requests at a time."""

from functools import cache, partial

import numpy as np

from choicerank.service.api.metrics import DRIFT, FEATURE_VALUES
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import UNKNOWN

_ROWS_A_BATCH = 4096


class Drift:
    """For the event loop's thread alone. A context value counts once a request."""

    def __init__(self, task: str, schema: Schema) -> None:
        columns = schema.columns()
        self._watched = [
            (feature, columns[feature.name].start, feature in schema.context)
            for feature in schema.features
            if feature.kind != "list" and not feature.derived
        ]
        self._values = cache(partial(FEATURE_VALUES.labels, task))
        self._drift = cache(partial(DRIFT.labels, task))
        self._matrices: list[Array] = []
        self._rows = 0
        self._count(np.empty((0, schema.width)), np.empty(0, int))  # every series starts at zero

    def add(self, matrix: Array) -> None:
        self._matrices.append(matrix)
        self._rows += len(matrix)
        if self._rows >= _ROWS_A_BATCH:
            self.flush()

    def flush(self) -> None:
        matrices, rows = self._matrices, self._rows
        self._matrices, self._rows = [], 0
        if rows:
            sizes = np.fromiter(filter(None, map(len, matrices)), int)
            self._count(np.concatenate(matrices), sizes.cumsum() - 1)

    def _count(self, rows: Array, one_row_a_set: Array) -> None:
        for feature, column, shared in self._watched:
            values = rows[one_row_a_set, column] if shared else rows[:, column].copy()
            self._values(feature.name).inc(len(values))
            for kind, unusual in _unusual(feature, values).items():
                self._drift(feature.name, kind).inc(int(np.count_nonzero(unusual)))


def _unusual(feature: Feature, values: Array) -> dict[str, Array]:
    if feature.kind == "categorical":
        found = {"unseen": values == UNKNOWN}
        if "" in feature.levels:  # where training had no gaps, a gap is one more unseen level
            found["missing"] = values == 1 + feature.levels.index("")
        return found
    found = {"missing": np.isnan(values)}
    # Dates leave their training range as time passes, which is no news.
    if feature.kind == "numeric" and (summary := feature.summary):
        found["out_of_range"] = (values < summary.minimum) | (values > summary.maximum)
    return found
