"""What the models are fitted to: bookings and clicks, from columns or from a table of outcomes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.spec import Outcomes
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.training.dataset.grouping import Grouping, joint_ids, required_ids, some
from choicerank.training.spec import Spec
from choicerank.training.tables.column import Coded, Column, compact
from choicerank.training.tables.files import Source, open_table
from choicerank.training.tables.wide import WideTable

EVENTS = {
    "booking": ("booking", "booked", "book", "purchase", "order"),
    "click": ("click", "clicked", "clickout"),
    "cancel": ("cancel", "cancelled", "canceled", "cancellation"),
}
_STATE_THE_CODING = (
    'Under [data], give the value that marks the chosen row, such as chosen = 1, or coding = "id" '
    'if it names the chosen alternative, "place" if it gives its place in the set, or "count"'
)


class Targets(NamedTuple):
    """Each is by row."""

    bookings: Array
    clicks: Array | None = None

    def select(self, kept: Array) -> "Targets":
        return Targets(self.bookings[kept], None if self.clicks is None else self.clicks[kept])


def read_targets(
    rows: Grouping, spec: Spec, outcomes: Source | None, *, needs_clicks: bool
) -> Targets:
    data = spec.data
    if spec.outcomes:
        source = spec.outcomes.path if outcomes is None else outcomes
        if source is None:
            raise InputError("this task's bookings are in a second table: name it", "outcomes")
        return _joined_outcomes(rows, spec.outcomes, source)
    clicks = (
        _counts(rows.column(data.clicks)) > 0
        if data.clicks and (needs_clicks or data.clicks in rows.table)
        else None
    )
    if isinstance(rows.table, WideTable):
        return Targets(_counts(rows.used(rows.table.chosen())), clicks)
    column = rows.column(str(data.choice))
    if data.chosen is not None:
        return Targets(has_level(column, data.chosen).astype(np.int8), clicks)
    if data.coding in ("id", "place"):
        return Targets(_named_alternatives(rows, column), clicks)
    counts = _counts(column)
    if blank := int(np.isnan(column.numbers()).sum()):
        rows.notes.append(f"Read {blank:,} gaps in {data.choice} as not chosen.")
    if not data.coding and (doubt := _doubt_about_counts(rows, counts)):
        raise InputError(f"{rows.table.title}: {data.choice} {doubt}. {_STATE_THE_CODING}")
    return Targets(counts, clicks)


def has_level(column: Column, value: object) -> Array:
    codes, levels = column.levels()
    found: Array = (levels == level_of(value))[codes]
    return found


def _counts(column: Column) -> Array:
    counts = np.nan_to_num(column.numbers())
    cause = "but a choice is 0 or 1, true or false, or a count; for other codes, set data.chosen"
    column.refuse((counts < 0) | (counts % 1 != 0), cause)
    return compact(counts)


def _doubt_about_counts(rows: Grouping, counts: Array) -> str | None:
    """Why these numbers would be something other than counts of choices."""
    chosen, places = rows.sums(counts > 0), rows.places()
    contested = (chosen > 0) & (rows.sizes > 1)
    if not contested.any():
        return None
    if (chosen == rows.sizes)[contested].all():
        return "marks every row of a set as chosen, so no set has an unchosen row"
    if counts.max() < 2:
        return None
    in_order = counts[np.lexsort((counts, rows.spread(np.arange(len(chosen)))))]
    if (in_order == places).all():
        return "ranks each set's rows from 0"
    if not counts[places > 0].any() and (counts <= rows.spread(rows.sizes)).all():
        return "is set on first rows only, as if it held the chosen alternative's number"
    return None


def _named_alternatives(rows: Grouping, column: Column) -> Array:
    """The choice holds the chosen id on every row of its set, or on one, with 0 or a gap beside."""
    ids = rows.id_column() if rows.data.coding == "id" else None
    own = ids.levels().expanded() if ids else (rows.places() + 1).astype(str).astype(object)
    named = column.levels().expanded()
    is_gap = (named == "") | ((named == "0") & ("0" not in own))
    advice = "it must name one chosen alternative"
    answer = rows.spread(rows.by_set(str(rows.data.choice), named, advice, is_gap))
    chosen: Array = own == answer
    unknown = rows.spread(rows.sums(chosen) == 0) & ~is_gap & (named != level_of(rows.data.none))
    column.refuse(unknown, "which is no alternative of its set; if it means none, set data.none")
    return chosen.astype(np.int8)


def _joined_outcomes(rows: Grouping, keys: Outcomes, source: Source) -> Targets:
    """A repeated event counts once, and a cancellation undoes its booking in any order."""
    table = open_table(source, keys)
    names = [keys.set_id] if isinstance(keys.set_id, str) else keys.set_id
    searches = _places_among(rows.set_ids, joint_ids(list(map(table.column, names))))
    ids = rows.alternative_ids()
    offers = _places_among(ids.values, required_ids(table.column(keys.alternative_id)))
    shown = pd.Index(rows.spread(np.arange(len(rows.set_ids))) * len(ids.values) + ids.codes)
    wanted = np.where((searches < 0) | (offers < 0), -1, searches * len(ids.values) + offers)
    found = shown.get_indexer(wanted)
    unmatched = {
        "no search": searches < 0,
        "no offer of their search": (searches >= 0) & (found < 0),
    }
    for what, lost in unmatched.items():
        if lost.any():
            examples = some(map(table.label, np.flatnonzero(lost)[:6].tolist()))
            rows.notes.append(
                f"{lost.sum():,} of {len(lost):,} outcomes match {what}: {table.title}, "
                f"rows {examples}."
            )
    events = _events(table.column(keys.event)) if keys.event else np.full(len(found), "booking")
    marked = {event: np.zeros(len(rows.rows), bool) for event in EVENTS}
    for event, flags in marked.items():
        flags[found[(events == event) & (found >= 0)]] = True
    if undone := (marked["booking"] & marked["cancel"]).sum():
        rows.notes.append(f"{undone:,} bookings were cancelled, and do not count.")
    bookings = (marked["booking"] & ~marked["cancel"]).astype(np.int8)
    return Targets(bookings, marked["click"] if marked["click"].any() else None)


def _places_among(known: Array, ids: Coded) -> Array:
    """-1 for an id that is not known. One file may hold as text what the other holds as numbers."""
    places: Array = pd.Index(map(str, known)).get_indexer(list(map(str, ids.values)))[ids.codes]
    return places


def _events(column: Column) -> Array:
    codes, levels = column.levels()
    meanings = {word: event for event, words in EVENTS.items() for word in words}
    events: Array = np.array([meanings.get(level, "") for level in levels])[codes]
    column.refuse(events == "", "but an event is a booking, a click or a cancel")
    return events
