"""A user's table, read as its spec says: checked choice sets, ready to be split and encoded."""

import hashlib
from contextlib import suppress
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.requests.encoding import days_of, level_of
from choicerank.training.dataset import features, leaks
from choicerank.training.dataset.features import Values, taken
from choicerank.training.dataset.grouping import Grouping, ranks, required_ids, some
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.targets import Targets, has_level, read_targets
from choicerank.training.spec import Spec
from choicerank.training.tables.column import Coded, compact
from choicerank.training.tables.files import Source, open_long_table
from choicerank.training.tables.table import Table

MIN_UNBOOKED = 30  # fewer searches with no booking are strays, not a measure of demand
NOBODY = frozenset({"", "anonymous", "guest", "unknown", "none", "null", "n/a", "-1"})


def load_choices(
    spec: Spec,
    data: Source | None = None,
    *,
    outcomes: Source | None = None,
    labelled: bool = True,
    schema: Schema | None = None,
) -> "Choices":
    """`schema` is that of the release which is to score the sets, where there is one already."""
    source = spec.data.path if data is None else data
    if source is None:
        raise InputError("missing from the spec, and no data was given instead", "data.path")
    table = open_long_table(source, spec)
    return Choices(spec, table, outcomes=outcomes, labelled=labelled, schema=schema)


class Choices:
    """Holds no reference to the table, whose text is many times larger."""

    def __init__(
        self,
        spec: Spec,
        table: Table,
        *,
        outcomes: Source | None = None,
        labelled: bool = True,
        schema: Schema | None = None,
    ) -> None:
        data, rows = spec.data, Grouping(table, spec.data, labelled=labelled)
        # Even where nothing is learned, a user's earlier bookings are their history.
        has_choices = labelled or outcomes is not None or _has(table, data.choice)
        has_past = _has(table, data.user) and has_choices
        if labelled or has_past:
            targets = read_targets(rows, spec, outcomes, needs_clicks=schema is None)
        else:
            targets = Targets(np.zeros(len(rows.rows), np.int8))
        targets = _without_none(rows, _without_unavailable(rows, targets, labelled))
        self.counts, self.clicks = _without_strays(rows, targets) if labelled else targets
        self.spec, self.notes = spec, rows.notes
        self.set_ids, self.offsets = rows.set_ids, rows.offsets
        self.source_rows = None if labelled else rows.rows
        self._ids = rows.alternative_ids()
        self._declared = _declared_schema(spec, schema)
        self._values = {
            feature.name: self._read(rows, feature, schema is not None, labelled)
            for feature in self._declared.features
        }
        is_training = labelled and schema is None
        has_time = data.time and (is_training or has_past or data.time in table)
        self.times: Array | None
        self.times, self.is_dated = _read_times(rows) if has_time else (None, False)
        self.groups = (
            _read_groups(rows)
            if labelled and data.group and (is_training or data.group in table)
            else None
        )
        self.users = _read_users(rows) if has_past or (data.user and is_training) else None
        self.weights = (
            _read_weights(rows)
            if labelled and data.weight and (is_training or data.weight in table)
            else None
        )
        self.positions = _read_positions(rows) if labelled and data.position else None

    def __len__(self) -> int:
        return len(self.set_ids)

    @property
    def alternative_ids(self) -> Array:
        return self._ids.expanded()

    @property
    def held_out(self) -> Array | None:
        """Marks the sets from `test_from` on."""
        if self.times is None or (start := self.spec.data.test_from) is None:
            return None
        return self.times >= _moment(start, self.is_dated, "test_from")

    @property
    def people(self) -> Array | None:
        """A number that each person's sets share, for intervals. A stranger's is their own."""
        if self.groups is not None or self.users is None:
            return self.groups
        return np.where(self.users.codes < 0, -1 - np.arange(len(self)), self.users.codes)

    def showing_demand(self, sets: Array) -> Array:
        """Those of the sets that are from a time whose unbooked searches the table has."""
        if self.times is None or not (span := self.spec.data.unbooked_span):
            return sets
        start, end = (_moment(each, self.is_dated, "unbooked_span") for each in span)
        within: Array = sets[(self.times[sets] >= start) & (self.times[sets] <= end)]
        return within

    def values_of(self, feature: Feature) -> Values:
        """One for each row, or for each set if the feature is context."""
        return self._values[feature.name]

    @cached_property
    def fingerprint(self) -> str:
        """Of the values that training reads, so one table has one in every format."""
        digest = hashlib.sha256()
        roles = self.groups, self.times, self.positions, self.clicks, self.weights, self.users
        for values in self.offsets, self.counts, *roles, *self._values.values():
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
            id_field=self._declared.id_field,
            example=self.spec.example,
        )

    @property
    def features(self) -> tuple[Feature, ...]:
        return self._declared.features

    def find_leaks(self, sets: Array) -> dict[str, str]:
        """The features that give the choice away in these sets, each with its evidence."""
        sets = np.intersect1d(sets, np.flatnonzero(np.add.reduceat(self.counts, self.offsets[:-1])))
        sets, sizes = sets[:: 1 + len(sets) // leaks.MAX_SETS], np.diff(self.offsets)
        rows = np.flatnonzero(np.repeat(np.isin(np.arange(len(self)), sets), sizes))
        own = {f.name: taken(self._values[f.name], rows) for f in self._declared.alternatives}
        shared = {f.name: taken(self._values[f.name], sets) for f in self._declared.context}
        ids = Coded(self._ids.codes[rows], self._ids.values)
        return leaks.find(own, shared, ids, sizes[sets], self.counts[rows] > 0)

    def encode(self, schema: Schema) -> ChoiceSets:
        """The features that the table holds, which `training.sources` then adds to."""
        schema = schema.only(self._values)

        def columns(section: tuple[Feature, ...]) -> list[Array]:
            return [c for f in section for c in features.encoded(f, self._values[f.name])]

        # Display order may be an ordinary feature, and then has no pull of its own.
        is_feature = self.spec.data.position in self.spec.alternatives.numeric
        in_file_order = np.arange(len(self.counts), dtype=np.int32)
        return ChoiceSets(
            schema=schema,
            offsets=self.offsets,
            alternative_columns=columns(schema.alternatives),
            context_columns=columns(schema.context),
            counts=self.counts,
            clicks=self.clicks,
            weights=self.weights,
            listed=in_file_order if self.positions is None else self.positions,
            positions=None if is_feature else self.positions,
            users=self.users.codes if self.users else None,
            times=self.times,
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
            codes = rows.by_set(name, values.codes, advice, features.gaps(values))
            return Coded(codes, values.values)
        return rows.by_set(name, values, advice, features.gaps(values))


def _has(table: Table, name: str | None) -> bool:
    return name is not None and name in table


def _declared_schema(spec: Spec, released: Schema | None) -> Schema:
    """The features that the table holds. A source adds the others later."""
    id_column = spec.data.alternative_id
    own = spec.alternatives.features()
    declared = Schema(
        alternatives=tuple(replace(f, is_id=f.kind == "item" and f.name == id_column) for f in own),
        context=spec.context.features(),
        id_field=id_column if id_column and spec.data.offers else "id",
    )
    return released.only({each.name for each in declared.features}) if released else declared


def _without_unavailable(rows: Grouping, targets: Targets, labelled: bool) -> Targets:
    name = rows.data.available
    if not name or not (labelled or name in rows.table):
        return targets
    column = rows.column(name)
    flags = column.numbers()
    column.refuse(~(flags >= 0), "but availability is 0 or 1, true or false")
    column.refuse((flags == 0) & (targets.bookings > 0), "yet that alternative was chosen")
    if not flags.any():
        raise InputError(f"{rows.table.title}: no alternative is available")
    if count := (flags == 0).sum():
        rows.notes.append(f"Left out {count:,} unavailable alternatives.")
    rows.select(flags > 0)
    return targets.select(flags > 0)


def _without_none(rows: Grouping, targets: Targets) -> Targets:
    """Choosing the alternative `none` is booking nothing."""
    if rows.data.none is None or (ids := rows.id_column()) is None:
        return targets
    kept = ~has_level(ids, rows.data.none)
    rows.select(kept)
    return targets.select(kept)


def _without_strays(rows: Grouping, targets: Targets) -> Targets:
    unbooked = rows.sums(targets.bookings) == 0
    if unbooked.all():
        source = rows.data.choice or "the outcomes"
        raise InputError(f"{rows.table.title}: no set has a choice in {source}")
    if not 0 < unbooked.sum() < MIN_UNBOOKED:
        return targets
    rows.notes.append(
        f"Skipped {unbooked.sum():,} of {len(unbooked):,} sets with no choice: "
        f"{rows.set_name} {some(rows.set_ids[unbooked])}."
    )
    kept = rows.spread(~unbooked)
    rows.select(kept)
    return targets.select(kept)


def _read_groups(rows: Grouping) -> Array:
    name = str(rows.data.group)
    codes, ids = required_ids(rows.column(name))
    groups: Array = ranks(ids)[rows.by_set(name, codes, "a set is in one group")]
    return groups


def _read_users(rows: Grouping) -> Coded:
    """Each set's user. A stranger has the code -1."""
    name = str(rows.data.user)
    codes, ids = rows.column(name).ids()
    is_nobody = np.array([level_of(id_) in NOBODY for id_ in ids])
    codes = rows.by_set(name, codes, "a set has one user", is_nobody[codes])
    return Coded(np.where(is_nobody[codes], -1, codes.astype(np.int64)), ids)


def _read_times(rows: Grouping) -> tuple[Array, bool]:
    """Each set's time, and whether those are dates, in days."""
    column = rows.column(str(rows.data.time))
    dated = column.kind() != "numeric"
    times = (column.days() if dated else column.numbers()).astype(np.float64)
    column.refuse(np.isnan(times), "but every row needs a time")
    return np.minimum.reduceat(times, rows.offsets[:-1]), dated


def _read_weights(rows: Grouping) -> Array:
    """Scaled to a mean of 1, so that their unit changes no penalty and no interval."""
    name = str(rows.data.weight)
    column = rows.column(name)
    weights = column.numbers().astype(np.float64)
    column.refuse(~(weights > 0), "but a weight is a number above 0")
    weights = rows.by_set(name, weights, "a set has one weight")
    scaled: Array = weights / weights.mean()
    return scaled


def _read_positions(rows: Grouping) -> Array:
    column = rows.column(str(rows.data.position))
    positions = column.numbers()
    valid = (positions >= 0) & (positions % 1 == 0) & (positions < 100_000)
    column.refuse(~valid, "but a position is a rank: 1, 2, 3 and so on, or from 0")
    return compact(positions.astype(np.int32) + (positions.min() == 0))


def _moment(given: float | str, dated: bool, key: str) -> float:
    with suppress(ValueError):
        if dated == isinstance(given, str):
            return (days_of(given) or 0.0) if isinstance(given, str) else given
    expected = "a date such as 2027-03-14" if dated else "a number"
    raise InputError(f"must be {expected}, as data.time is", f"data.{key}")
