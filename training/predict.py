"""Scoring every choice set of a table with a release."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.training.dataset.choices import Choices, load_choices
from choicerank.training.spec import load_spec
from choicerank.training.tables.files import Source


def choices_for(release: Release, data: Source, *, labelled: bool) -> Choices:
    """The sets of a table that is laid out as the release's training data was."""
    spec = load_spec(release.manifest.spec)
    notes: list[str] = []
    if spec.history:
        from choicerank.training.sources.trivago import table_for

        data = table_for(release, data)
        notes = data.attrs.get("notes", []) if isinstance(data, pd.DataFrame) else []
    choices = load_choices(spec, data, labelled=labelled, schema=release.schema)
    choices.notes[:0] = notes
    return choices


def predict(release: Release, data: Source, model: str | None = None) -> pd.DataFrame:
    """A row for each alternative, in the table's order within each set.

    What was left out is listed in the result's `attrs["notes"]`.
    """
    scorer = release.model(model)
    choices = choices_for(release, data, labelled=False)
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
