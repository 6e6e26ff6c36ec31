"""Recognising the sets that a release trained on, in any file or log, by their content."""

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.training.dataset.sets import ChoiceSets

SEEN_FILE = "seen.npy"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def set_hashes(data: ChoiceSets, sets: Array) -> Array:
    """Of the features that were sent, whatever the order of a set's rows."""
    rows, sizes, spans = data.rows(sets), data.sizes(sets), data.schema.columns()
    columns, hashes = (
        data.alternative_columns + data.context_columns,
        np.zeros(len(rows), np.uint64),
    )
    for feature in data.schema.sent.features:
        is_shared = feature in data.schema.context
        for at in spans[feature.name]:
            values = np.repeat(columns[at][sets], sizes) if is_shared else columns[at][rows]
            with np.errstate(over="ignore"):
                bits = np.nan_to_num(values.astype(np.float32) + 0, nan=-1e38).view(np.uint32)
            hashes = (hashes ^ bits) * _MULTIPLIER
            hashes ^= hashes >> 29
    return np.add.reduceat(hashes, np.cumsum(sizes) - sizes)


def was_trained_on(release: Release, data: ChoiceSets) -> Array | None:
    """Marks each set. None for a release of format 1, which kept no record."""
    if SEEN_FILE not in release.manifest.checksums:
        return None
    return np.isin(set_hashes(data, np.arange(len(data))), release.mapped(SEEN_FILE))
