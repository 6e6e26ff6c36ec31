"""The latest booked searches of an event log, read as each of some releases reads a request."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.records import NOBODY, Ticket, by_request
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.sources.registry import reader_for
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.objective import offsets_of
from choicerank.training.tables.column import compact

MOST_SEARCHES = 20_000


class _Search(NamedTuple):
    ticket: Ticket
    request: bytes
    shown: list[str]
    chosen: set[str]


class LoggedSets(NamedTuple):
    data: list[ChoiceSets]  # the same sets, for each release
    people: Array
    notes: list[str]


def logged_sets(database: Database, releases: Sequence[Release]) -> LoggedSets:
    searches, notes = _latest_booked(database, releases[0].task), []
    if len(searches) == MOST_SEARCHES:
        notes.append(f"These are the latest {MOST_SEARCHES:,} booked searches.")
    readers = [reader_for(each, max_alternatives=2**31) for each in releases]
    kept, matrices = [], []
    for search in searches:
        try:
            read = [reader.read(search.request) for reader in readers]
        except InputError:
            continue
        row_of = {str(id_): row for row, id_ in enumerate(read[0].ids)}
        matrices.append([each.matrix[[row_of[id_] for id_ in search.shown]] for each in read])
        kept.append(search)
    if not kept:
        raise InputError(f"{database.name} holds no booked search that can be read", "events")
    if lost := len(searches) - len(kept):
        notes.append(f"Left out {lost:,} searches that lack a field which a release needs.")
    people = [
        at if s.ticket.user == NOBODY else int.from_bytes(s.ticket.user[:7])
        for at, s in enumerate(kept)
    ]
    of_each = zip(releases, zip(*matrices, strict=True), strict=True)
    return LoggedSets([_as_sets(*each, kept) for each in of_each], np.array(people), notes)


def _latest_booked(database: Database, task: str) -> deque[_Search]:
    bookings, searches = by_request(database.bookings()), deque[_Search](maxlen=MOST_SEARCHES)
    for batch in database.batches(task):
        for at, ranking in enumerate(batch.rankings):
            if booked := bookings.get(ranking.request_id):
                shown, _ = ranking.shown(booked[0].shown_ids)
                if chosen := {each.chosen_id for each in booked}.intersection(shown):
                    searches.append(_Search(ranking.ticket, batch.requests[at], shown, chosen))
    return searches


def _as_sets(release: Release, matrices: Sequence[Array], searches: list[_Search]) -> ChoiceSets:
    offsets, matrix = offsets_of(np.array(list(map(len, matrices)))), np.concatenate(matrices)
    edge = sum(each.width for each in release.schema.alternatives)
    positions = np.concatenate([np.arange(len(each)) + 1 for each in matrices])
    return ChoiceSets(
        schema=release.schema,
        offsets=offsets,
        alternative_columns=[compact(column.copy()) for column in matrix.T[:edge]],
        context_columns=list(matrix[offsets[:-1], edge:].T),
        counts=np.array([id_ in s.chosen for s in searches for id_ in s.shown], np.int8),
        listed=positions,
        positions=positions,
        times=np.array([each.ticket.at / 86400 for each in searches]),
    )
