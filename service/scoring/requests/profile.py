"""Counting each feature's values into a few bins: in training, and then in live traffic."""

import numpy as np

from choicerank.service.scoring.engine.compiling import kernel
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature, Schema

# A number's bins are a gap, out of range, and its four quartiles. A category's are a gap, an
# unseen level, its commonest levels and the rest. A date or an item is a gap or it is not.
GAP, ODD, FIRST = 0, 1, 2
BINS = 16

_RULE = np.dtype(
    [("column", "i8"), ("is_category", "i8"), ("is_shared", "i8"), ("gap_code", "i8")]
    + [(name, "f8") for name in ("minimum", "low", "median", "high", "maximum")]
)


class Binner:
    def __init__(self, schema: Schema) -> None:
        self.features = [each for each in schema.sent.features if each.kind != "list"]
        rules = [
            (schema.column(f.name), f.kind == "categorical", f in schema.context, *_edges(f))
            for f in self.features
        ]
        self._rules = np.array(rules, _RULE)

    def empty(self) -> Array:
        return np.zeros((len(self.features), BINS), np.int64)

    def add(self, counts: Array, matrix: Array) -> None:
        """One set. A value of the context counts once."""
        _count(counts, matrix, self._rules)

    def add_sets(self, counts: Array, matrix: Array, offsets: Array) -> None:
        _count_sets(counts, matrix, offsets, self._rules)

    def shares(self, counts: Array) -> dict[str, tuple[float, ...]]:
        shares = (counts / counts.sum(1, keepdims=True)).round(5).tolist()
        return {f.name: tuple(row) for f, row in zip(self.features, shares, strict=True)}


def _edges(feature: Feature) -> tuple[float, ...]:
    """Where training had no gaps, a category's gap is one more unseen level."""
    gap_code = 1 + feature.levels.index("") if "" in feature.levels else -1
    # Dates leave their training range as time passes, which is no news.
    if feature.kind == "numeric" and (s := feature.summary):
        return gap_code, s.minimum, s.low, s.median, s.high, s.maximum
    return gap_code, -np.inf, np.inf, np.inf, np.inf, np.inf


@kernel
def _count_sets(counts: Array, matrix: Array, offsets: Array, rules: Array) -> None:
    for at in range(len(offsets) - 1):
        _count(counts, matrix[offsets[at] : offsets[at + 1]], rules)


@kernel
def _count(counts: Array, matrix: Array, rules: Array) -> None:
    for at, rule in enumerate(rules):
        for value in matrix[: 1 if rule.is_shared else len(matrix), rule.column]:
            if rule.is_category:
                found = GAP if value == rule.gap_code else min(ODD + int(value), BINS - 1)
            elif rule.minimum <= value <= rule.maximum:
                found = FIRST + (value > rule.low) + (value > rule.median) + (value > rule.high)
            else:
                found = GAP if np.isnan(value) else ODD
            counts[at, found] += 1
