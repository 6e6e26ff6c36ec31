"""From a raw log to a folder that `train` takes: the table, its spec and the catalogue."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import check_task
from choicerank.service.scoring.requests.encoding import levels_in
from choicerank.service.scoring.sources.trivago import catalogue as frozen
from choicerank.service.scoring.sources.trivago.catalogue import TOTALS, Catalogue, Names, place_key
from choicerank.training.collector import collector_paused
from choicerank.training.dataset.grouping import some
from choicerank.training.simulate.files import SPEC_FILE, write_blocks, write_spec
from choicerank.training.sources.trivago.draft import (
    EXAMPLE_FILE,
    Variation,
    draft_example,
    draft_spec,
)
from choicerank.training.sources.trivago.gazetteer import places_for
from choicerank.training.sources.trivago.log import Log, read_metadata
from choicerank.training.sources.trivago.table import blocks, clickouts, skip_notes
from choicerank.training.sources.trivago.totals import RunningTotals
from choicerank.training.sources.trivago.traits import evenly, flag_groups, hotel_traits
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import Source, open_table

TABLE_FILE = "clickouts.parquet"
FILES = (TABLE_FILE, *frozen.FILES, EXAMPLE_FILE, SPEC_FILE)

# Told a stage's name, and how much of it is done out of how much, where that is known.
Progress = Callable[[str, int, int | None], None]


@dataclass
class Prepared:
    actions: int
    test_from: int
    training_sets: int = 0
    test_sets: int = 0
    notes: list[str] = field(default_factory=list)


@collector_paused()
def prepare_folder(
    source: Source,
    metadata: Source | None,
    folder: Path,
    *,
    task: str = "trivago",
    test_share: float = 0.2,
    test_from: int | None = None,
    encoding: str = "utf-8",
    progress: Progress = lambda *_: None,
) -> Prepared:
    """Writes `FILES`. The training period ends at `test_from`, or before the last `test_share`."""
    check_task(task)
    if not 0 <= test_share <= 0.5:
        raise InputError("must be between 0 and 0.5", "test share")
    progress("Reading", 0, None)
    dialect = Dialect(encoding=encoding)
    hotels = read_metadata(metadata, dialect)
    log = Log(open_table(source, dialect))
    if test_from is None:
        test_from = _start_of_last(test_share, log)
    progress("Counting clicks", 0, None)
    catalogue, totals = build_catalogue(log, *hotels, test_from)
    result = Prepared(len(log), test_from, notes=log.notes)
    skipped: Counter[str] = Counter()
    variation = Variation()
    found = clickouts(
        log,
        skipped,
        labelled=True,
        advance=lambda done: progress("Deriving features", done, len(log)),
    )

    def tables() -> Iterator[pa.Table]:
        for table, columns in blocks(found, catalogue, totals):
            training = columns.context["timestamp"] < test_from
            result.training_sets += int(training.sum())
            result.test_sets += int((~training).sum())
            variation.watch(columns, training)
            yield table
        if not result.training_sets:
            raise InputError(
                f"no clickout before {test_from} has a reference that is among its impressions"
            )

    write_blocks(tables(), folder / TABLE_FILE)
    for name, content in catalogue.files().items():
        (folder / name).write_bytes(content)
    example = json.dumps(draft_example(log, catalogue), indent=2)
    (folder / EXAMPLE_FILE).write_text(example + "\n", encoding="utf-8")
    write_spec(draft_spec(task, variation, test_from), folder / TABLE_FILE)
    result.notes += skip_notes(skipped) + _unmatched(log, catalogue)
    if unused := variation.constant():
        result.notes.append(f"Left {len(unused)} constant columns out of the spec: {some(unused)}")
    return result


def build_catalogue(
    log: Log, hotels: Array, properties: Array, frozen_at: int
) -> tuple[Catalogue, RunningTotals]:
    amenity_groups = flag_groups([levels_in(text, "|") for text in properties[evenly(len(hotels))]])
    row_of = {hotel: row for row, hotel in enumerate(hotels, start=1)}
    totals = RunningTotals(log, frozen_at, row_of)
    traits = np.pad(
        hotel_traits(properties, amenity_groups), [(1, len(row_of) - len(hotels)), (0, 0)]
    )
    filtered = log.filtered_before(frozen_at)
    names = Names(
        frozen_at=frozen_at,
        hotels=list(row_of),
        amenity_groups=amenity_groups,
        filter_groups=flag_groups([log.filters(row) for row in filtered[evenly(len(filtered))]]),
        places=places_for(log.cities),
    )
    return Catalogue(names, traits, totals.frozen()), totals


def _unmatched(log: Log, catalogue: Catalogue) -> list[str]:
    notes = []
    shown = catalogue.totals[:, TOTALS.index("shown")] > 0
    if bare := (shown & ~catalogue.traits.any(axis=1)).sum():
        notes.append(f"{bare:,} of the {shown.sum():,} hotels in training have no metadata.")
    if lost := [
        city for city in log.cities if city and place_key(city) not in catalogue.names.places
    ]:
        notes.append(f"Found no coordinates for {len(lost):,} cities, such as {lost[0][:60]!r}.")
    return notes


def _start_of_last(share: float, log: Log) -> int:
    times = log.timestamps[log.labelled_clickouts]
    if not len(times):
        raise InputError("the log has no clickout with a reference, so there is nothing to learn")
    return int(np.quantile(times, 1 - share, method="higher")) + (not share)
