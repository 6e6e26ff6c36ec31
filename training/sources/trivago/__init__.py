"""Raw action logs in, tables of choice sets out."""

from collections import Counter

import pyarrow as pa

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.sources.trivago.catalogue import Catalogue
from choicerank.training.sources.trivago.log import Log
from choicerank.training.sources.trivago.table import blocks, clickouts, skip_notes
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table
from choicerank.training.tables.table import Table


def table_for(release: Release, table: Table) -> Table:
    """A raw log's clickouts, labelled or not, with features from the release's catalogue.

    A table whose features are derived already is returned as it is.
    """
    if "action_type" not in table:
        return table
    log, skipped = Log(table), Counter[str]()
    found = clickouts(log, skipped, labelled=False)
    parts = [part for part, _ in blocks(found, Catalogue.load(release.read))]
    if not parts:
        raise InputError(f"{table.title} has no clickout with impressions")
    prepared = open_table(pa.concat_tables(parts).to_pandas(split_blocks=True), Dialect())
    prepared.notes = log.notes + skip_notes(skipped)
    return prepared
