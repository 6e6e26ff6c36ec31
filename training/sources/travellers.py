"""Each set's history: its user's bookings in strictly earlier sets."""

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.sources.travellers import BOOKINGS, MAX_HISTORY, Travellers
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Folds
from choicerank.training.objective import offsets_of
from choicerank.training.sources.base import Derivation, Filler

_FORGOTTEN_SHARE = 0.15


def features(data: ChoiceSets) -> Schema:
    return Schema(alternatives=()) if data.users is None else Travellers.features(data.schema)


def filler(job: Derivation) -> Filler:
    data, source = job.data, Travellers(job.schema)
    strangers = np.full(len(data), -1)
    users = strangers if data.users is None else data.users
    moments = strangers + 1 if data.times is None else np.unique_inverse(data.times)[1]
    keys = users * len(data) + moments  # in order of user, then of time

    rows = np.flatnonzero(data.counts)
    owners = data.offsets.searchsorted(rows, "right") - 1
    in_order = np.argsort(keys[owners], kind="stable")
    rows, booked_keys = rows[in_order], keys[owners][in_order]
    past = np.empty((len(rows), source.past.width))
    for at, feature in enumerate(source.past.alternatives):
        past[:, at] = data.alternative_columns[data.schema.column(feature.name)][rows]
    stops = booked_keys.searchsorted(keys)
    starts = np.maximum(booked_keys.searchsorted(users * len(data)), stops - MAX_HISTORY)
    starts[users < 0] = stops[users < 0]

    def fill(matrix: Array, sets: Array) -> None:
        source.fill(matrix, offsets_of(data.sizes(sets)), past, starts[sets], stops[sets])

    return fill


def with_strangers(data: ChoiceSets, folds: Folds, seed: int) -> tuple[ChoiceSets, Folds]:
    """A model that only ever saw histories would rank badly for a stranger.

    An ensemble, which is fitted to little data, gets a twin of each set with its history
    forgotten. Otherwise a share of the sets forget theirs.
    """
    if data.users is None:
        return data, folds
    counts = data.context_columns[data.schema.column(BOOKINGS) - len(data.alternative_columns)]
    returning = counts[folds.sets] > 0
    if folds.members > 1:
        forgetful = len(data) + np.arange(returning.sum())
        data = data.subset(np.concatenate([np.arange(len(data)), folds.sets[returning]]))
        held_out = np.hstack([folds.held_out, folds.held_out[:, returning]])
        folds = Folds(np.concatenate([folds.sets, forgetful]), held_out)
    else:
        drawn = np.random.default_rng(seed).random(len(returning)) < _FORGOTTEN_SHARE
        forgetful = folds.sets[returning & drawn]
    _forget(data, forgetful)
    return data, folds


def _forget(data: ChoiceSets, sets: Array) -> None:
    schema, source = data.schema, Travellers(data.schema)
    stranger, nothing = data.matrix(np.arange(1)), np.zeros(1, np.int64)
    source.fill(stranger, np.array([0, 1]), np.empty((0, source.past.width)), nothing, nothing)
    columns, rows = data.alternative_columns + data.context_columns, data.rows(sets)
    for feature in Travellers.features(schema).features:
        at = schema.column(feature.name)
        columns[at][rows if at < len(data.alternative_columns) else sets] = stranger[0, at]
