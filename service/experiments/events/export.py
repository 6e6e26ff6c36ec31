"""Booked searches as a table and spec that `train` takes as they are.

The table is JSON Lines: ids and categories stay the text that callers sent, and no spreadsheet
will run them, which a CSV file could not promise at once.
"""

import gzip
import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.records import NOBODY, Booking, Ranking, by_request
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.encoding import days_of
from choicerank.service.scoring.requests.readers import reader_for
from choicerank.service.scoring.requests.request import MAX_ALTERNATIVES

TABLE_FILE = "searches.jsonl.gz"
SPEC_FILE = "spec.toml"

_ROLES = {
    "set_id": "search",
    "alternative_id": "offer",
    "choice": "booked",
    "group": "user",
    "time": "ranked_at",
    "position": "shown_at_rank",
}
_LARGEST_NUMBER = 1e30  # models compute in float32, which ends a little further on


def export(database: Database, release: Release, folder: Path) -> Counter[str]:
    """Write the release's fields for each search with a booking; count what was left out."""
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty", "output")
    table = _Table(release)
    rows = table.rows(database)
    if (first := next(rows, None)) is None:
        raise InputError(f"{database.name} holds no booked search of {release.task} yet")
    folder.mkdir(parents=True, exist_ok=True)
    encode = msgspec.json.Encoder().encode_lines
    with gzip.open(folder / TABLE_FILE, "wb", compresslevel=1) as file:
        file.write(encode(first))
        file.writelines(map(encode, rows))

    spec: dict[str, Any] = msgspec.to_builtins(release.spec) | {
        "source": f"Bookings logged while serving {release.task}",
        "data": {"path": TABLE_FILE, **table.columns},
    }
    if release.schema.example:
        spec["example"] = "example.json"
        (folder / "example.json").write_bytes(msgspec.json.encode(release.schema.example))
    for name in spec.get("history", {}).get("files", ()):
        (folder / Path(name).name).write_bytes(release.read(name))
    (folder / SPEC_FILE).write_text(tomli_w.dumps(spec), encoding="utf-8")
    return table.counts


class _Table:
    def __init__(self, release: Release) -> None:
        self.counts: Counter[str] = Counter()
        self._task, self._schema = release.task, release.schema
        self._matrix_columns = release.schema.columns()
        derives = any(feature.derived for feature in release.schema.features)
        self._reader = reader_for(release, max_alternatives=2**31) if derives else None
        taken = {feature.name.casefold() for feature in release.schema.features}
        self.columns = {role: _free(name, taken) for role, name in _ROLES.items()}

    def rows(self, database: Database) -> Iterator[list[dict[str, Any]]]:
        bookings = by_request(database.bookings())
        for ranking, body in database.requests(self._task):
            if ranking.request_id not in bookings:
                self.counts["searches without a booking"] += 1
            elif rows := self._search(ranking, body, bookings[ranking.request_id]):
                self.counts["searches"] += 1
                yield rows

    def _search(self, ranking: Ranking, body: bytes, bookings: list[Booking]) -> list[dict]:
        shown: list[str] = []
        chosen = set()
        for booking in bookings:
            ids, _ = ranking.shown(booking.shown_ids)
            if booking.chosen_id in ids:
                shown += ids
                chosen.add(booking.chosen_id)
            else:
                self.counts["bookings of an offer that was never shown"] += 1
        if len(set(shown)) > MAX_ALTERNATIVES:
            self.counts[f"searches that showed over {MAX_ALTERNATIVES:,} offers"] += 1
            return []
        try:
            matrix = self._reader.read(body).matrix if self._reader and shown else None
        except InputError:
            self.counts["searches whose history this release cannot read"] += 1
            return []

        request = msgspec.json.decode(body)
        offers = {
            str(offer["id"]): (row, offer) for row, offer in enumerate(request["alternatives"])
        }
        search, user = self.counts["searches"] + 1, ranking.ticket.user
        user_name = f"anonymous-{search}" if user == NOBODY else f"user-{user.hex()}"
        at = datetime.fromtimestamp(ranking.ticket.at, UTC).isoformat(timespec="milliseconds")
        context = request.get("context", {})
        shared = {feature.name: context.get(feature.name) for feature in self._schema.context}
        rows = []
        for position, id_ in enumerate(dict.fromkeys(shown), start=1):
            row, offer = offers[id_]
            roles = search, _readable_id(id_), int(id_ in chosen), user_name, at, position
            sent = context | offer | shared
            fields = {
                feature.name: self._derived(feature, matrix[row])
                if feature.derived and matrix is not None
                else _sent(feature, sent.get(feature.name))
                for feature in self._schema.features
            }
            rows.append(dict(zip(self.columns.values(), roles, strict=True)) | fields)
        return rows

    def _derived(self, feature: Feature, row: Array) -> Any:
        values = row[self._matrix_columns[feature.name]].tolist()
        if feature.kind == "list":
            return [level for level, flag in zip(feature.levels, values, strict=True) if flag]
        if feature.kind == "categorical":
            return (None, *feature.levels)[int(values[0])]
        return None if math.isnan(values[0]) else values[0]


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
        case "categorical", str() | int() | float():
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
