"""Raw action logs in, tables of choice sets out."""

from collections import Counter

import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.sources.trivago.catalogue import Catalogue
from choicerank.training.sources.trivago.log import Log
from choicerank.training.sources.trivago.table import SET_ID, blocks, clickouts, skip_notes
from choicerank.training.tables.files import Source, open_table


def table_for(release: Release, data: Source) -> Source:
    """A raw log's clickouts, labelled or not, with features from the release's catalogue.

    A table that is prepared already is returned as it is. `attrs["notes"]` lists what was skipped.
    """
    table = open_table(data, release.spec.data)
    if SET_ID in table and "action_type" not in table:
        return data
    log, skipped = Log(table), Counter[str]()
    found = clickouts(log, skipped, labelled=False)
    parts = [part for part, _ in blocks(found, Catalogue.load(release.read))]
    if not parts:
        raise InputError(f"{table.title} has no clickout with impressions")
    frame = pa.concat_tables(parts).to_pandas(split_blocks=True)
    frame.attrs["notes"] = log.notes + skip_notes(skipped)
    return frame
