"""The sources that add to a table's features, and those that make the table from an action log."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

import msgspec
import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.service.scoring.sources.matches import Matches
from choicerank.training.dataset.features import fitted
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.objective import offsets_of
from choicerank.training.sources import items, travellers
from choicerank.training.sources.base import Derivation, Filler, TrainingSource
from choicerank.training.tables.table import Table


def _match_filler(job: Derivation) -> Filler:
    source = Matches(job.schema)
    return lambda matrix, _: source.fill(matrix)


SOURCES = {
    "matches": TrainingSource(lambda data: Matches.features(data.schema), _match_filler),
    "travellers": TrainingSource(travellers.features, travellers.filler),
    "items": TrainingSource(items.features, items.filler),
}
_ACTION_LOGS = ("trivago",)  # each is a package here with a `table_for`


class Derived(NamedTuple):
    data: ChoiceSets
    sources: tuple[str, ...]
    files: dict[str, Array]


def derive(data: ChoiceSets, training: Array, *, unasked: bool = True) -> Derived:
    """Adds each source's features. `unasked` allows those that no role in the spec calls for."""
    added = {name: source.features(data) for name, source in SOURCES.items()}
    names = tuple(n for n, each in added.items() if each.features and (unasked or n != "matches"))
    schema = data.schema
    for name in names:
        schema = schema.extended(added[name])
    if len(schema.columns()) < len(schema.features):
        raise InputError("a column has the name of a derived feature: rename it", "alternatives")
    job = Derivation(data, schema, training)
    return Derived(_summarised(_filled(job, names), data.schema, training), names, job.files)


def derive_as_released(data: ChoiceSets, release: Release) -> ChoiceSets:
    files = {n: release.mapped(n) for n in release.manifest.checksums if n.endswith(".npy")}
    names = tuple(name for name in release.manifest.sources if name in SOURCES)
    return _filled(Derivation(data, release.schema, None, files), names)


def action_log_reader(name: str) -> Callable[[Release, Table], Table]:
    """From a raw log to the table that `prepare` would make of it."""
    if name not in _ACTION_LOGS:
        raise InputError(f"must be {' or '.join(_ACTION_LOGS)}", "history.format")
    return lambda *given: import_module(f"{__package__}.{name}").table_for(*given)


def _filled(job: Derivation, names: tuple[str, ...]) -> ChoiceSets:
    data, schema = job.data, job.schema
    if not names:
        return data
    fillers = [SOURCES[name].filler(job) for name in names]
    own = _blank(len(schema.alternatives) - len(data.schema.alternatives), len(data.counts))
    shared = _blank(len(schema.context) - len(data.schema.context), len(data))
    first_own = len(data.alternative_columns)
    wider = replace(
        data,
        schema=schema,
        alternative_columns=data.alternative_columns + own,
        context_columns=data.context_columns + shared,
    )
    for sets in data.in_blocks(np.arange(len(data))):
        matrix = wider.matrix(sets)
        for fill in fillers:
            fill(matrix, sets)
        rows = slice(data.offsets[sets[0]], data.offsets[sets[-1] + 1])
        for at, column in enumerate(own, start=first_own):
            column[rows] = matrix[:, at]
        for at, column in enumerate(shared, start=schema.width - len(shared)):
            column[sets] = matrix[offsets_of(data.sizes(sets))[:-1], at]
    return wider


def _blank(count: int, length: int) -> list[Array]:
    return [np.zeros(length, np.float32) for _ in range(count)]


def _summarised(data: ChoiceSets, before: Schema, training: Array) -> ChoiceSets:
    schema, columns = data.schema, data.alternative_columns + data.context_columns

    def section(features: tuple[Feature, ...], used: Array) -> tuple[Feature, ...]:
        return tuple(
            f if f in before.features else fitted(f, columns[schema.column(f.name)][used], used)
            for f in features
        )

    own, shared = (
        section(schema.alternatives, data.rows(training)),
        section(schema.context, training),
    )
    return replace(data, schema=msgspec.structs.replace(schema, alternatives=own, context=shared))
