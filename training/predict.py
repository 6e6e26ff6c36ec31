"""Scoring every choice set of a table with a release."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Unpack

import joblib
import numpy as np
import pandas as pd

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.encoding import UNKNOWN, list_encoder
from choicerank.training.dataset.choices import Choices, load_choices
from choicerank.training.dataset.features import Values
from choicerank.training.tables.column import Coded
from choicerank.training.tables.files import DialectOptions, Source, open_long_table, overridden


def choices_for(
    release: Release, data: Source, *, labelled: bool, **dialect: Unpack[DialectOptions]
) -> Choices:
    """The sets of a table that is laid out as the release's training data was."""
    spec = release.spec
    table: Source = open_long_table(data, spec, overridden(spec.data, dialect))
    notes: list[str] = []
    if spec.history:
        from choicerank.training.sources.trivago import table_for

        table = table_for(release, table)
        notes = table.attrs.get("notes", []) if isinstance(table, pd.DataFrame) else []
    choices = load_choices(spec, table, labelled=labelled, schema=release.schema)
    choices.notes[:0] = notes
    for feature in release.schema.features:
        choices.notes.extend(_unseen_levels(feature, choices.values_of(feature)))
    return choices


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
    release: Release, data: Source, model: str | None = None, **dialect: Unpack[DialectOptions]
) -> pd.DataFrame:
    """A row for each alternative, in the table's order within each set.

    The result's `attrs["notes"]` lists what was left out, and the unseen levels.
    """
    scorer = release.model(model)
    choices = choices_for(release, data, labelled=False, **dialect)
    sets = choices.encode(release.schema)
    probabilities, ranks = np.empty(len(sets.counts)), np.empty(len(sets.counts), np.int64)

    def score(batch: Array) -> None:
        rows, _ = sets.grid(batch)
        probabilities[rows] = scored = scorer.score_sets(sets.matrices(batch))
        best_first = np.argsort(-scored, kind="stable")
        ranks[np.take_along_axis(rows, best_first, 1)] = np.arange(1, rows.shape[1] + 1)

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(score, sets.by_size(np.arange(len(sets)))))
    result = pd.DataFrame(
        {
            "set_id": np.repeat(choices.set_ids, np.diff(sets.offsets)),
            "alternative_id": choices.alternative_ids,
            "probability": probabilities,
            "rank": ranks,
        }
    )
    row_for_row = choices.spec.data.layout == "long" and not choices.spec.history
    if isinstance(data, pd.DataFrame) and row_for_row:
        result.index = data.index[choices.source_rows]
    result.attrs["notes"] = choices.notes
    return result
