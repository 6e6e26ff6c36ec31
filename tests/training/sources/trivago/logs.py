"""Small logs, and their features."""

from collections import Counter

import pandas as pd
import pyarrow as pa

from choicerank.training.sources.trivago.log import Log, read_metadata
from choicerank.training.sources.trivago.prepare import build_catalogue
from choicerank.training.sources.trivago.table import blocks, clickouts
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table

CLICKOUT, IMAGE = "clickout item", "interaction item image"


def action(timestamp, step, action_type, reference, **others):
    listed = (
        {"impressions": "a|b|c|d", "prices": "100|50|200|80"} if action_type == CLICKOUT else {}
    )
    return (
        {
            "user_id": "ann",
            "session_id": "one",
            "timestamp": timestamp,
            "step": step,
            "action_type": action_type,
            "reference": reference,
            "platform": "PT",
            "city": "Lisbon, Portugal",
            "device": "mobile",
            "current_filters": "",
            "impressions": "",
            "prices": "",
        }
        | listed
        | others
    )


def features(rows, frozen_at, metadata=None):
    """By clickout and hotel, as `prepare` derives them, but with unlabelled clickouts too."""
    log = Log(open_table(pd.DataFrame(rows), Dialect()))
    catalogue, totals = build_catalogue(log, *read_metadata(metadata, Dialect()), frozen_at)
    found = clickouts(log, Counter(), labelled=False)
    table = pa.concat_tables(part for part, _ in blocks(found, catalogue, totals)).to_pandas()
    table = table.astype(dict.fromkeys(table.select_dtypes("category"), str))
    return table.set_index(["clickout", "item_id"])
