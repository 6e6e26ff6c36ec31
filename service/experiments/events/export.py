"""Logged searches as a table and spec that `train` takes as they are.

The table is JSON Lines: ids and categories stay the text that callers sent, and no spreadsheet
will run them, which a CSV file could not promise at once.
"""

import gzip
import math
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import msgspec
import tomli_w
from msgspec.structs import replace

from choicerank.service.experiments.events.records import NOBODY, Booking, Ranking, by_request
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.release.spec import Data, Spec
from choicerank.service.scoring.requests.encoding import days_of
from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES
from choicerank.service.scoring.sources.registry import reader_for

if TYPE_CHECKING:  # `predict` uses this module, and SQLAlchemy is slow to import
    from choicerank.service.experiments.events.database import Database

TABLE_FILE = "searches.jsonl.gz"
SPEC_FILE = "spec.toml"

_ROLES = {
    "set_id": "search",
    "alternative_id": "offer",
    "choice": "booked",
    "group": "user",
    "time": "ranked_at",
    "position": "shown_at_rank",
    "clicks": "clicked",
}
BOOKING_WINDOW = 7 * 86400.0
_LARGEST_NUMBER = 1e30  # models compute in float32, which ends a little further on


def export(
    database: "Database",
    release: Release,
    folder: Path,
    *,
    window: float = BOOKING_WINDOW,
    unbooked_rate: float = 1.0,
) -> Counter[str]:
    """Write the release's fields for each search; count what was written and left out."""
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty", "output")
    table = LoggedTable(database, release, window, unbooked_rate)
    rows = table.rows()
    if (first := next(rows, None)) is None:
        raise InputError(f"{database.name} holds no booked search of {release.task} yet")
    folder.mkdir(parents=True, exist_ok=True)
    encode = msgspec.json.Encoder().encode_lines
    with gzip.open(folder / TABLE_FILE, "wb", compresslevel=1) as file:
        file.write(encode(first))
        file.writelines(map(encode, rows))

    source = f"Searches logged while serving {release.task}"
    spec = msgspec.to_builtins(replace(table.spec(TABLE_FILE), source=source))
    if release.schema.example:
        spec["example"] = "example.json"
        (folder / "example.json").write_bytes(msgspec.json.encode(release.schema.example))
    for name in spec.get("history", {}).get("files", ()):
        (folder / Path(name).name).write_bytes(release.read(name))
    (folder / SPEC_FILE).write_text(tomli_w.dumps(spec), encoding="utf-8")
    return table.counts


def exported_spec(spec: Spec) -> Spec:
    """The same task, as a flat table with an export's columns."""
    taken = {
        each.name.casefold() for each in spec.alternatives.features() + spec.context.features()
    }
    roles: dict[str, Any] = {role: _free(name, taken) for role, name in _ROLES.items()}
    if spec.data.alternative_id in spec.alternatives.items:
        roles["alternative_id"] = spec.data.alternative_id
    if spec.data.user:
        roles["user"] = roles.pop("group")
    return replace(spec, data=Data(**roles, offers=spec.data.offers), outcomes=None)


class LoggedTable:
    """A search with no booking counts only once `window` seconds have passed."""

    def __init__(
        self,
        database: "Database",
        release: Release,
        window: float,
        unbooked_rate: float = 1.0,
        *,
        spec: Spec | None = None,
    ) -> None:
        """The fields are those of `spec`, by default the release's own."""
        self.counts: Counter[str] = Counter()
        self._database, self._task, self._rate = database, release.task, unbooked_rate
        self._spec = exported_spec(spec or release.spec)
        declared = self._spec.alternatives.features() + self._spec.context.features()
        released = {each.name: each for each in release.schema.features}
        self._features = [released[each.name] if each.derived else each for each in declared]
        self._context = self._spec.context.features()
        self._matrix_columns = release.schema.columns()
        derives = any(feature.derived for feature in declared)
        self._reader = reader_for(release, max_alternatives=2**31) if derives else None
        self._closed_before, self._earliest = time.time() - window, math.inf
        self._clicks = by_request(database.clicks())

    def spec(self, path: str | None = None) -> Spec:
        """Once the rows have been read."""
        span = (_moment(min(self._earliest, self._closed_before)), _moment(self._closed_before))
        clicks = self._spec.data.clicks if self._clicks else None
        data = replace(
            self._spec.data, path=path, clicks=clicks, unbooked_rate=self._rate, unbooked_span=span
        )
        return replace(self._spec, data=data)

    def rows(self) -> Iterator[list[dict[str, Any]]]:
        """Those of one search at a time."""
        bookings = by_request(self._database.bookings())
        for batch in self._database.batches(self._task):
            for at, ranking in enumerate(batch.rankings):
                self._earliest = min(self._earliest, ranking.ticket.at)
                shown, chosen = self._shown_and_chosen(
                    ranking, bookings.get(ranking.request_id, [])
                )
                if not chosen and ranking.ticket.at > self._closed_before:
                    self.counts["searches whose booking window is still open"] += 1
                elif not chosen and crc32(ranking.request_id.encode()) >= self._rate * 2**32:
                    self.counts["searches without a booking that were not sampled"] += 1
                elif len(shown) > MAX_ALTERNATIVES:
                    self.counts[f"searches that showed over {MAX_ALTERNATIVES:,} offers"] += 1
                elif rows := self._search(ranking, batch.requests[at], shown, chosen):
                    self.counts["booked" if chosen else "unbooked"] += 1
                    yield rows

    def _shown_and_chosen(
        self, ranking: Ranking, bookings: list[Booking]
    ) -> tuple[list[str], set[str]]:
        shown: list[str] = []
        chosen = set()
        for booking in bookings:
            ids, _ = ranking.shown(booking.shown_ids)
            if booking.chosen_id in ids:
                shown += ids
                chosen.add(booking.chosen_id)
            else:
                self.counts["bookings of an offer that was never shown"] += 1
        if not chosen and ranking.ticket.at <= self._closed_before:
            clicks = self._clicks.get(ranking.request_id)
            shown, _ = ranking.shown(clicks[0].shown_ids if clicks else None)
        return list(dict.fromkeys(shown)), chosen

    def _search(
        self, ranking: Ranking, body: bytes, shown: list[str], chosen: set[str]
    ) -> list[dict]:
        try:
            matrix = self._reader.read(body).matrix if self._reader and shown else None
        except InputError:
            self.counts["searches whose history this release cannot read"] += 1
            return []
        request, roles = msgspec.json.decode(body), self._spec.data
        offers = {str(each["id"]): (row, each) for row, each in enumerate(request["alternatives"])}
        search, user = self.counts["booked"] + self.counts["unbooked"] + 1, ranking.ticket.user
        nobody = None if roles.user else f"anonymous-{search}"
        of_search = {
            roles.set_id: search,
            roles.user or roles.group: nobody if user == NOBODY else f"user-{user.hex()}",
            roles.time: _moment(ranking.ticket.at),
        }
        context = request.get("context", {})
        shared = {feature.name: context.get(feature.name) for feature in self._context}
        clicked = {each.chosen_id for each in self._clicks.get(ranking.request_id, ())}
        rows = []
        for position, id_ in enumerate(shown, start=1):
            row, offer = offers[id_]
            sent = context | offer | shared
            fields = {
                feature.name: self._derived(feature, matrix[row])
                if feature.derived and matrix is not None
                else _sent(feature, sent.get(feature.name))
                for feature in self._features
            }
            of_offer = {
                roles.alternative_id: _readable_id(id_),
                roles.choice: int(id_ in chosen),
                roles.position: position,
            } | ({roles.clicks: int(id_ in clicked)} if self._clicks else {})
            rows.append(of_search | fields | of_offer)
        return rows

    def _derived(self, feature: Feature, row: Array) -> Any:
        values = row[self._matrix_columns[feature.name]].tolist()
        if feature.kind == "list":
            return [level for level, flag in zip(feature.levels, values, strict=True) if flag]
        if feature.kind == "categorical":
            return (None, *feature.levels)[int(values[0])]
        return None if math.isnan(values[0]) else values[0]


def _moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


def _readable_id(id_: str) -> str:
    """Tables' ids are trimmed and must not be empty, so such an id goes in quotes, as does one
    that starts with a quote and could be taken for it."""
    is_plain = id_ and id_ == id_.strip() and not id_.startswith('"')
    return id_ if is_plain else f'"{id_}"'


def _sent(feature: Feature, value: Any) -> Any:
    """One JSON type for a column. A field that another release read as another kind is a gap."""
    match feature.kind, value:
        case "numeric", int() | float() if abs(value) <= _LARGEST_NUMBER:
            return float(value)
        case "categorical" | "item", str() | int() | float():
            return str(value)
        case "date", str() if _is_date(value):
            return value
        case "list", list():
            return list(map(str, value))
        case "list", str() | int() | float():
            return str(value).split(feature.separator)
    return None


def _is_date(text: str) -> bool:
    try:
        days_of(text)
    except ValueError:
        return False
    return True


def _free(name: str, taken: set[str]) -> str:
    return _free(f"logged_{name}", taken) if name in taken else name
