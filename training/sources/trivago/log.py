"""A raw action log, checked, and held as codes: a few bytes for each action."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.requests.encoding import levels_in
from choicerank.service.scoring.sources.trivago import actions
from choicerank.service.scoring.sources.trivago.actions import CLICKOUT, Action, Search
from choicerank.training.dataset.grouping import required_ids
from choicerank.training.spec import Dialect
from choicerank.training.tables.column import Coded
from choicerank.training.tables.files import Source, open_table
from choicerank.training.tables.table import Table

_NEEDED = ("user_id", "session_id", "timestamp", "step", "action_type", "reference", "impressions")
_OPTIONAL = ("prices", "city", "platform", "device", "current_filters")
_ACTIONS_A_BLOCK = 20_000


class Log:
    def __init__(self, table: Table) -> None:
        for name in _NEEDED:
            if name not in table:
                table.column(name)  # refuses, before any long work
        if not len(table):
            raise InputError(f"{table.title} has no rows")
        self.notes = [
            f"{table.title} has no {name} column." for name in _OPTIONAL if name not in table
        ]
        self._locate = lambda row: f"{table.title}, row {table.label(row)}"
        self.timestamps = _whole(table, "timestamp", actions.MAX_TIMESTAMP, actions.NOT_SECONDS)
        self._steps = _whole(table, "step", actions.MAX_STEP, "but a step is a whole number from 0")
        self._kinds = _kinds(table)
        self._texts: dict[str, Coded] = {}
        for name in ("user_id", "session_id"):
            self._texts[name] = _as_text(required_ids(table.column(name)))
            table.drop(name)
        for name in ("reference", "impressions", *_OPTIONAL):
            absent = Coded(np.zeros(len(table), np.int8), np.array([""], object))
            self._texts[name] = _as_text(table.column(name).ids()) if name in table else absent
            table.drop(name)
        self.cities = self._texts["city"].values
        self.clickouts = np.flatnonzero(self._kinds == CLICKOUT)
        self.labelled_clickouts = self._having(
            "reference", self._having("impressions", self.clickouts)
        )

    def __len__(self) -> int:
        return len(self._kinds)

    def text(self, name: str, row: int) -> str:
        codes, values = self._texts[name]
        return str(values[codes[row]])

    def listing(self, row: int) -> tuple[list[str], list[float]]:
        try:
            return actions.listing(self.text("impressions", row), self.text("prices", row))
        except ValueError as error:
            raise InputError(f"{self._locate(row)}: {error}") from None

    def filters(self, row: int) -> set[str]:
        text = self.text("current_filters", row)
        return levels_in(text, "|") if text else set()

    def filtered_before(self, time: int) -> Array:
        """The earlier rows that have filters on, by time and then by their text."""
        rows = self._having("current_filters", np.flatnonzero(self.timestamps < time))
        codes, values = self._texts["current_filters"]
        alphabetical = np.argsort(np.argsort(values))[codes[rows]]
        ordered: Array = rows[np.lexsort((alphabetical, self._steps[rows], self.timestamps[rows]))]
        return ordered

    def commonest(self, name: str) -> str:
        codes, values = self._texts[name]
        uses = np.bincount(codes[self.clickouts], minlength=len(values))
        return str(min(values[uses == uses.max()]))

    def search(self, clickout: Action, row: int) -> Search:
        timestamp, step, session_id, _, _, city, hotels, prices = clickout
        platform, device = self.text("platform", row), self.text("device", row)
        return Search(
            timestamp, step, session_id, city, platform, device, self.filters(row), hotels, prices
        )

    def by_user(
        self, advance: Callable[[int], object]
    ) -> Iterator[tuple[str, list[tuple[Action, int]]]]:
        """Each user's actions in order, with their rows. `advance` is told how many are done."""
        codes, users = self._texts["user_id"]
        order = np.argsort(codes, kind="stable")

        def events() -> Iterator[tuple[Action, int]]:
            for start in range(0, len(order), _ACTIONS_A_BLOCK):
                yield from self._events(order[start : start + _ACTIONS_A_BLOCK])
                advance(start)

        stream = events()
        for user, count in zip(users, np.bincount(codes).tolist(), strict=True):
            yield user, sorted(islice(stream, count))
        advance(len(order))

    def _events(self, rows: Array) -> Iterator[tuple[Action, int]]:
        def texts(name: str) -> list[str]:
            codes, values = self._texts[name]
            return list(values[codes[rows]])

        hotels: list[Sequence[str]] = [()] * len(rows)
        prices: list[Sequence[float]] = [()] * len(rows)
        kinds, numbers = self._kinds[rows], rows.tolist()
        for at in np.flatnonzero(kinds == CLICKOUT).tolist():
            hotels[at], prices[at] = self.listing(numbers[at])
        times, steps = self.timestamps[rows].tolist(), self._steps[rows].tolist()
        fields = (
            times,
            steps,
            texts("session_id"),
            kinds.tolist(),
            texts("reference"),
            texts("city"),
        )
        return zip(map(Action, *fields, hotels, prices), numbers, strict=True)

    def _having(self, name: str, rows: Array) -> Array:
        codes, values = self._texts[name]
        kept: Array = rows[(values != "")[codes[rows]]]
        return kept


def read_metadata(source: Source | None, dialect: Dialect) -> tuple[Array, Array]:
    """The hotels' ids, sorted, and their properties as text."""
    if source is None:
        return np.empty(0, object), np.empty(0, object)
    table = open_table(source, dialect)
    column = table.column("item_id")
    codes, ids = _as_text(required_ids(column))
    properties = _as_text(table.column("properties").ids())
    first = np.unique(codes, return_index=True)[1]
    column.refuse(
        properties.codes != properties.codes[first][codes],
        "which an earlier row describes differently",
    )
    order = np.argsort(ids)
    return ids[order], properties.expanded()[first[order]]


def _as_text(coded: Coded) -> Coded:
    texts = ["" if value is None else str(value) for value in coded.values]
    return Coded(coded.codes, np.array(texts, object))


def _whole(table: Table, name: str, highest: int, cause: str) -> Array:
    column = table.column(name)
    numbers = column.numbers()
    column.refuse(~((numbers >= 0) & (numbers <= highest) & (numbers % 1 == 0)), cause)
    table.drop(name)
    return numbers.astype(np.int64)


def _kinds(table: Table) -> Array:
    column = table.column("action_type")
    codes, names = _as_text(column.ids())
    kinds: Array = np.array(list(map(actions.kind_of, names)), np.int8)[codes]
    column.refuse(kinds < 0, actions.NOT_AN_ACTION)
    table.drop("action_type")
    return kinds
