"""A user's table, read as its spec says: checked choice sets, ready to be split and encoded."""

import hashlib
import re
from contextlib import suppress
from functools import cached_property

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import days_of
from choicerank.training.dataset import features, leaks
from choicerank.training.dataset.features import Values, taken
from choicerank.training.dataset.grouping import Grouping, ranks, required_ids
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.spec import Spec
from choicerank.training.tables.column import Coded, compact
from choicerank.training.tables.files import Source, open_table
from choicerank.training.tables.wide import WideTable

DISPLAY_ORDER = re.compile(
    r"((list|display|displayed|shown|shown_at|search|result|page)_?)?(position|rank)|pos",
    re.IGNORECASE,
)


def load_choices(
    spec: Spec, data: Source | None = None, *, labelled: bool = True, schema: Schema | None = None
) -> "Choices":
    """`schema` is that of the release which is to score the sets, where there is one already."""
    source = spec.data.path if data is None else data
    if source is None:
        raise InputError("missing from the spec, and no data was given instead", "data.path")
    table = open_table(source, spec.data)
    if spec.data.layout == "wide":
        table = WideTable(table, spec.data, (each.name for each in spec.alternatives.features()))
    return Choices(spec, Grouping(table, spec.data, labelled=labelled), labelled, schema)


class Choices:
    """Holds no reference to the table, whose text is many times larger."""

    def __init__(self, spec: Spec, rows: Grouping, labelled: bool, schema: Schema | None) -> None:
        self.spec = spec
        self.notes = rows.notes
        self.set_ids = rows.set_ids
        self.offsets = rows.offsets
        self.counts = rows.counts
        self.source_rows = None if labelled else rows.rows
        self._ids = rows.alternative_ids()
        self._declared = schema or Schema(
            alternatives=spec.alternatives.features(), context=spec.context.features()
        )
        self._values: dict[str, Values] = {}
        for feature in self._declared.features:
            self._values[feature.name] = self._read(rows, feature, schema is not None, labelled)
        self.groups: Array | None = None
        self.times: Array | None = None
        self.held_out: Array | None = None
        if labelled and schema is None:
            self._read_splitters(rows)
        self._positions = self._read_positions(rows) if labelled else None
        self._labelled = labelled

    def __len__(self) -> int:
        return len(self.set_ids)

    @property
    def alternative_ids(self) -> Array:
        return self._ids.expanded()

    def values_of(self, feature: Feature) -> Values:
        """One for each row, or for each set if the feature is context."""
        return self._values[feature.name]

    @cached_property
    def fingerprint(self) -> str:
        """Of the values that training reads, so one table has one in every format."""
        digest = hashlib.sha256()
        splitters = self.groups, self.times, self._positions
        for values in self.offsets, self.counts, *splitters, *self._values.values():
            if isinstance(values, Coded):
                digest.update(repr(values.values.tolist()).encode())
                values = values.codes
            if values is not None:
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()

    def fit_schema(self, train_sets: Array) -> Schema:
        """Levels, summaries and gaps from these sets alone. Refuses a leaking feature."""
        leaks.refuse(self.find_leaks(train_sets), self.spec.data.allow_leaks)
        in_training, sizes = np.zeros(len(self), bool), np.diff(self.offsets)
        in_training[train_sets] = True
        rows = np.repeat(in_training, sizes)

        def fitted(section: tuple[Feature, ...], used: Array, sizes: Array) -> tuple[Feature, ...]:
            return tuple(
                features.fitted(f, taken(self._values[f.name], used), sizes) for f in section
            )

        return Schema(
            alternatives=fitted(self._declared.alternatives, rows, sizes[in_training]),
            context=fitted(self._declared.context, in_training, np.ones(in_training.sum(), int)),
            price=self.spec.alternatives.price,
            example=self.spec.example,
        )

    def find_leaks(self, sets: Array) -> dict[str, str]:
        """The features that give the choice away in these sets, each with its evidence."""
        sets, sizes = np.sort(sets)[:: 1 + len(sets) // leaks.MAX_SETS], np.diff(self.offsets)
        rows = np.flatnonzero(np.repeat(np.isin(np.arange(len(self)), sets), sizes))
        own = {f.name: taken(self._values[f.name], rows) for f in self._declared.alternatives}
        shared = {f.name: taken(self._values[f.name], sets) for f in self._declared.context}
        ids = Coded(self._ids.codes[rows], self._ids.values)
        return leaks.find(own, shared, ids, sizes[sets], self.counts[rows] > 0)

    def encode(self, schema: Schema) -> ChoiceSets:
        def columns(section: tuple[Feature, ...]) -> list[Array]:
            return [c for f in section for c in features.encoded(f, self._values[f.name])]

        return ChoiceSets(
            schema=schema,
            offsets=self.offsets,
            alternative_columns=columns(schema.alternatives),
            context_columns=columns(schema.context),
            counts=self.counts,
            listed=self._listed(),
            positions=self._positions,
        )

    def _read(self, rows: Grouping, feature: Feature, released: bool, labelled: bool) -> Values:
        name, shared = feature.name, feature in self._declared.context
        if released and feature.optional and name not in rows.table:
            self.notes.append(f"There is no column {name}: it counts as missing everywhere.")
            return features.absent_values(feature, len(self) if shared else len(rows.rows))
        column = rows.column(name)
        values = features.read_values(column, feature)
        if released and not labelled and not feature.optional and feature.kind != "list":
            column.refuse(features.gaps(values), "but this task requires it")
        if not shared:
            return values
        advice = "list it under [alternatives], not [context]"
        if isinstance(values, Coded):
            return Coded(rows.by_set(name, values.codes, advice), values.values)
        return rows.by_set(name, values, advice)

    def _read_splitters(self, rows: Grouping) -> None:
        data = self.spec.data
        if data.group:
            codes, ids = required_ids(rows.column(data.group))
            self.groups = ranks(ids)[rows.by_set(data.group, codes, "a set is in one group")]
        if data.time:
            column = rows.column(data.time)
            dated = column.kind() != "numeric"
            times = (column.days() if dated else column.numbers()).astype(np.float64)
            column.refuse(np.isnan(times), "but every row needs a time")
            self.times = np.minimum.reduceat(times, self.offsets[:-1])
            if data.test_from is not None:
                self.held_out = self.times >= _moment(data.test_from, dated)

    def _read_positions(self, rows: Grouping) -> Array | None:
        name = self.spec.data.position
        if not name or name in self.spec.alternatives.numeric:
            return None
        column = rows.column(name)
        positions = column.numbers()
        valid = (positions >= 0) & (positions % 1 == 0) & (positions < 100_000)
        column.refuse(~valid, "but a position is a rank: 1, 2, 3 and so on, or from 0")
        return compact(positions.astype(np.int32) + (positions.min() == 0))

    def _listed(self) -> Array:
        """Display order, also where it is an ordinary feature; without one, the file's order."""
        if self._positions is not None:
            return self._positions
        numeric = self.spec.alternatives.numeric
        for name in self.spec.data.position, *filter(DISPLAY_ORDER.fullmatch, numeric):
            values = self._values.get(name or "")
            if self._labelled and isinstance(values, np.ndarray):
                return np.nan_to_num(values, nan=np.inf)
        return np.arange(len(self.counts), dtype=np.int32)


def _moment(given: float | str, dated: bool) -> float:
    with suppress(ValueError):
        if dated == isinstance(given, str):
            return (days_of(given) or 0.0) if isinstance(given, str) else given
    expected = "a date such as 2027-03-14" if dated else "a number"
    raise InputError(f"must be {expected}, as data.time is", "data.test_from")
