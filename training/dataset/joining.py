"""A task's original data and its logged searches, as one flat table."""

from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from choicerank.service.experiments.events.export import LoggedTable, exported_spec
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.encoding import SECONDS_A_DAY
from choicerank.training.dataset.choices import MIN_UNBOOKED, Choices
from choicerank.training.spec import Dialect, Spec
from choicerank.training.tables.column import Coded
from choicerank.training.tables.formats.cells import cells_of
from choicerank.training.tables.nested import joined_blocks
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table

_SEARCHES_A_BLOCK = 2000


def plain_values(choices: Choices, feature: Feature) -> pa.Array:
    """One for each row, as a request would spell it."""
    values = choices.values_of(feature)
    if isinstance(values, Coded):
        kind = pa.list_(pa.string()) if feature.kind == "list" else pa.string()
        cells = pa.array([each or None for each in values.values], kind).take(values.codes)
    elif feature.kind == "date":
        cells = pa.array(_iso(values), pa.string())
    else:
        cells = pa.array(values.astype(float), from_pandas=True)
    is_shared = feature.name in {each.name for each in choices.spec.context.features()}
    return cells.take(_owners(choices)) if is_shared else cells


def joined(spec: Spec, original: Choices | None, log: LoggedTable) -> tuple[Choices, Array] | None:
    """The sets of both, and which of them are the log's. None if it has no booking yet."""
    searches, blocks = log.rows(), dict[str, list[pa.ChunkedArray]]()
    while rows := list(chain.from_iterable(islice(searches, _SEARCHES_A_BLOCK))):
        for name in rows[0]:
            blocks.setdefault(name, []).append(cells_of([row[name] for row in rows]))
    if not log.counts["booked"]:
        return None
    data = log.spec().data
    flat = exported_spec(spec)
    # A user stands on both sides of a split in time here, as in life.
    data = replace(data, group=None, user=flat.data.user, allow_leaks=spec.data.allow_leaks)
    logged = {name: joined_blocks(parts) for name, parts in blocks.items()}
    tables, people = [logged], str(log.spec().data.user or log.spec().data.group)
    if original:
        first = pd.Timestamp(logged[str(data.time)][0].as_py()).timestamp() / SECONDS_A_DAY
        has_clicks = data.clicks or original.clicks is not None
        data = replace(data, clicks=flat.data.clicks if has_clicks else None)
        if log.counts["unbooked"] < MIN_UNBOOKED:  # only the original can tell of demand
            span = "0001-01-01", str(_iso(np.array([first - 1e-5]))[0])
            data = replace(data, unbooked_span=span, unbooked_rate=spec.data.unbooked_rate)
        tables.insert(0, _flattened(original, replace(flat, data=data), people, first))
        logged[str(data.set_id)] = pa.chunked_array(
            [logged[str(data.set_id)].to_numpy() + len(original)]
        )
    sizes = [len(each[str(data.set_id)]) for each in tables]

    def column(name: str) -> pa.ChunkedArray:
        blanks = (pa.chunked_array([pa.nulls(size)]) for size in sizes)
        return joined_blocks([t.get(name, b) for t, b in zip(tables, blanks, strict=True)])

    names = dict.fromkeys(chain(*tables))
    columns = [(name, partial(column, name)) for name in names]
    table = Table("the joined data", columns, range(sum(sizes)), Notation(Dialect()))
    choices = Choices(replace(flat, data=data), table)
    return choices, choices.set_ids > len(original or ())


def _flattened(choices: Choices, flat: Spec, people: str, before: float) -> dict[str, Any]:
    """Its sets keep their order in time, and are moved to before the log if they have no dates."""
    owners, data = _owners(choices), flat.data
    times = choices.times
    if times is None or not choices.is_dated or times.max() >= before:
        order = np.zeros(len(choices)) if times is None else np.unique_inverse(times)[1]
        times = before - 1 - (order.max() - order) / SECONDS_A_DAY
    users = choices.users
    # With one rank for all, position explains nothing of them.
    positions = np.ones(len(owners), int) if choices.positions is None else choices.positions
    columns: dict[Any, Any] = {
        data.set_id: owners + 1,
        data.alternative_id: choices.alternative_ids.astype(str),
        data.choice: choices.counts,
        data.clicks: np.zeros(len(owners), int) if choices.clicks is None else choices.clicks * 1,
        data.time: pa.array(_iso(times)).take(owners),
        data.position: positions,
        people: pa.array(users.codes, mask=users.codes < 0).take(owners) if users else None,
        **{each.name: plain_values(choices, each) for each in choices.features},
    }
    return {n: pa.chunked_array([each]) for n, each in columns.items() if n and each is not None}


def _owners(choices: Choices) -> Array:
    return np.repeat(np.arange(len(choices)), np.diff(choices.offsets))


def _iso(days: Array) -> Array:
    moments = np.rint(days.astype(float) * SECONDS_A_DAY * 1000).astype("datetime64[ms]")
    texts = np.datetime_as_string(moments).astype(object)
    texts[np.isnan(days)] = None
    return texts
