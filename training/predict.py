"""Scoring every choice set of a table with a release."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Unpack

import joblib
import numpy as np
import pandas as pd

from choicerank.service.experiments.events.export import exported_spec
from choicerank.service.scoring.decisions.ranking import Arranger
from choicerank.service.scoring.engine.model import Model, softmax
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.encoding import UNKNOWN, list_encoder
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.features import Values
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.sources.registry import action_log_reader, derive_as_released
from choicerank.training.spec import Spec
from choicerank.training.tables.column import Coded
from choicerank.training.tables.files import DialectOptions, Source, open_long_table, overridden
from choicerank.training.tables.table import Table
from choicerank.training.tables.wide import WideTable

_OF_DEMAND = "booking_probability", "conversion"


def sets_for(
    release: Release,
    data: Source,
    *,
    labelled: bool,
    outcomes: Source | None = None,
    **dialect: Unpack[DialectOptions],
) -> tuple[Choices, ChoiceSets]:
    """Of a table that is laid out as the release's training data was, or as `events export` is."""
    spec = release.spec
    table = open_long_table(data, spec, overridden(spec.data, dialect))
    if spec.history:
        table = action_log_reader(spec.history.format)(release, table)
    spec, table = _as_laid_out(spec, table)
    choices = Choices(spec, table, outcomes=outcomes, labelled=labelled, schema=release.schema)
    for feature in release.schema.only({each.name for each in choices.features}).features:
        if feature.kind != "item":
            choices.notes.extend(_unseen_levels(feature, choices.values_of(feature)))
    if spec.data.user and choices.users is None:
        choices.notes.append(f"Without {spec.data.user} and bookings, everyone is a stranger.")
    return choices, derive_as_released(choices.encode(release.schema), release)


def as_displayed(model: Model, data: ChoiceSets, sets: Array, pull: Array | None = None) -> Array:
    """The probability of each row of the sets, with the pull of its display rank put back."""
    probabilities = np.empty(len(data.counts))
    pull = np.array(model.entry.position_pull) if pull is None else pull
    for batch in data.by_size(sets):
        rows, _ = data.grid(batch)
        scored = model.score_sets(data.matrices(batch))
        if data.positions is not None and len(pull):
            ranks = np.minimum(data.positions[rows].astype(int), len(pull))
            scored = softmax(np.log(scored + np.finfo(float).tiny) + pull[ranks - 1])
        probabilities[rows] = scored
    return probabilities[data.rows(sets)]


def conversions(model: Model, data: ChoiceSets) -> Array:
    """Each set's chance of a booking, as it was displayed."""
    found, arranger = np.empty(len(data)), Arranger(model)
    for batch in data.by_size(np.arange(len(data))):
        batches = model.in_batches(data.matrices(batch))
        scored = (each.of_set(at) for each in batches for at in range(len(each.probabilities)))
        for at, rows, each in zip(batch, data.grid(batch)[0], scored, strict=True):
            shown = None if data.positions is None else data.positions[rows].argsort(kind="stable")
            found[at] = arranger.page(each, preference=shown).conversion
    return found


def _as_laid_out(spec: Spec, table: Table) -> tuple[Spec, Table]:
    flat, exported = table.wide if isinstance(table, WideTable) else table, exported_spec(spec)
    own = *spec.data.set_columns, spec.data.choice, spec.data.position
    theirs = exported.data.set_id, exported.data.alternative_id, exported.data.time
    if all(name in flat for name in own if name) and not spec.outcomes:
        return spec, table
    return (exported, flat) if all(str(name) in flat for name in theirs) else (spec, table)


def _unseen_levels(feature: Feature, values: Values) -> list[str]:
    """A note on the labels that the release has no code for, if there are any."""
    if not isinstance(values, Coded):
        return []
    codes_of, counts = list_encoder(feature), np.bincount(values.codes).tolist()
    labels = Counter[str]()
    for value, count in zip(values.values, counts, strict=False):
        for label in value if isinstance(value, tuple) else [value]:
            labels[label] += count
    unseen = Counter({label: n for label, n in labels.items() if codes_of([label]) == [UNKNOWN]})
    if not unseen.total():
        return []
    commonest = ", ".join(repr(label[:40]) for label, _ in unseen.most_common(3))
    return [
        f"{unseen.total():,} of {labels.total() - labels['']:,} values of {feature.name} are "
        f"unseen levels, which training met too rarely or never, such as {commonest}."
    ]


def predict(
    release: Release,
    data: Source,
    model: str | None = None,
    *,
    outcomes: Source | None = None,
    **dialect: Unpack[DialectOptions],
) -> pd.DataFrame:
    """A row for each alternative, in the table's order within each set.

    The result's `attrs["notes"]` lists what was left out, and the unseen levels.
    """
    scorer = release.model(model)
    choices, sets = sets_for(release, data, labelled=False, outcomes=outcomes, **dialect)
    probabilities, ranks = np.empty(len(sets.counts)), np.empty(len(sets.counts), np.int64)
    demand = {name: np.empty(len(sets.counts)) for name in _OF_DEMAND if scorer.demand}
    arranger = Arranger(scorer)

    def score(batch: Array) -> None:
        grid, start = sets.grid(batch)[0], 0
        for scored in scorer.in_batches(sets.matrices(batch)):
            rows, start = (
                grid[start : start + len(scored.probabilities)],
                start + len(scored.probabilities),
            )
            probabilities[rows] = scored.probabilities
            best_first = np.argsort(-scored.probabilities, kind="stable")
            ranks[np.take_along_axis(rows, best_first, 1)] = np.arange(1, rows.shape[1] + 1)
            for at, own in enumerate(rows if demand else ()):
                page = arranger.page(scored.of_set(at))
                demand["booking_probability"][own[page.order]] = page.booking_probabilities
                demand["conversion"][own] = page.conversion

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(score, sets.by_size(np.arange(len(sets)))))
    result = pd.DataFrame(
        {
            "set_id": np.repeat(choices.set_ids, np.diff(sets.offsets)),
            "alternative_id": choices.alternative_ids,
            "probability": probabilities,
            "rank": ranks,
            **demand,
        }
    )
    row_for_row = choices.spec.data.layout == "long" and not (
        choices.spec.history or choices.spec.data.offers
    )
    if isinstance(data, pd.DataFrame) and row_for_row:
        result.index = data.index[choices.source_rows]
    result.attrs["notes"] = choices.notes
    return result
