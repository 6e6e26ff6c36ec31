"""A log's clickouts as a long table of features, a block of users at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.sources.trivago.actions import CLICKOUT, Search
from choicerank.service.scoring.sources.trivago.catalogue import Catalogue
from choicerank.service.scoring.sources.trivago.features import Columns, Totals, derive
from choicerank.service.scoring.sources.trivago.traveller import Recollection, Traveller
from choicerank.training.sources.trivago.log import Log

SET_ID, ALTERNATIVE_ID, CHOICE = "clickout", "item_id", "clicked"
_BLOCK = 10_000


class Clickout(NamedTuple):
    id: str
    clicked: int  # a place in the list, or -1
    search: Search
    recalled: Recollection


def clickouts(
    log: Log,
    skipped: Counter[str],
    *,
    labelled: bool,
    advance: Callable[[int], object] = lambda _: None,
) -> Iterator[Clickout]:
    """Those that can be ranked, or with `labelled`, learned from. The rest still are history."""
    for user, events in log.by_user(advance):
        traveller, told, ids = Traveller(), 0, set()
        for action, row in events:
            if action.kind != CLICKOUT:
                continue
            while events[told][0][:2] < action[:2]:  # timestamp and step: a tie is not the past
                traveller.observe(events[told][0])
                told += 1
            id_ = f"{user}/{action.session_id}/{action.timestamp}/{action.step}"
            clicked = (
                action.hotels.index(action.reference) if action.reference in action.hotels else -1
            )
            if not action.hotels:
                skipped["with no impressions"] += 1
            elif id_ in ids:
                skipped["that repeat another's user, session, timestamp and step"] += 1
            elif labelled and clicked < 0:
                skipped[
                    "on a hotel outside the list" if action.reference else "with no reference"
                ] += 1
            else:
                ids.add(id_)
                search = log.search(action, row)
                yield Clickout(id_, clicked, search, traveller.recall(search))


def blocks(
    found: Iterator[Clickout], catalogue: Catalogue, totals: Totals | None = None
) -> Iterator[tuple[pa.Table, Columns]]:
    while block := list(islice(found, _BLOCK)):
        ids, clicked, searches, recalled = zip(*block, strict=True)
        columns = derive(searches, recalled, catalogue, totals)
        owner = np.repeat(np.arange(len(block), dtype=np.int32), columns.sizes)
        hotels = list(chain.from_iterable(search.hotels for search in searches))
        chosen = columns.alternatives["position"] == np.array(clicked)[owner] + 1
        table = {
            SET_ID: _repeated(np.array(ids, object), owner),
            ALTERNATIVE_ID: pa.array(hotels, pa.string()),
            CHOICE: chosen.astype(np.int8),
            **columns.alternatives,
            **{name: _repeated(values, owner) for name, values in columns.context.items()},
        }
        yield pa.table(table), columns


def _repeated(values: Array, owner: Array) -> Array | pa.Array:
    if values.dtype != object:
        return values[owner]
    return pa.array(values, pa.string()).dictionary_encode().take(owner)


def skip_notes(skipped: Counter[str]) -> list[str]:
    return [f"Skipped {count:,} clickouts {why}." for why, count in skipped.items()]
