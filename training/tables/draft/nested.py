"""Finding the offers and fields of a nested log, and the keys of its table of outcomes."""

from collections.abc import Iterator
from typing import Any

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.sources.computed import Record
from choicerank.training.dataset.targets import EVENTS
from choicerank.training.tables.draft import names
from choicerank.training.tables.draft.profile import Profile, Sets

_DEEPEST = 6
_MOST_LINKS = 12  # pairs of columns with values in common that are tried as keys
_ELEMENTS = 2  # of an array of objects, such as a flight's way out and back


def offers_field(searches: list[Record]) -> str | None:
    """The array of objects that holds the most."""
    sizes: dict[str, int] = {}
    for search in searches:
        for name, value in _leaves(search):
            if _is_records(value):
                sizes[name] = sizes.get(name, 0) + len(value)
    return max(sizes, key=sizes.__getitem__, default=None)


def plain_fields(records: list[Record]) -> list[str]:
    leaves = [leaf for record in records for leaf in _leaves(record)]
    nested = {name for name, value in leaves if _is_records(value)}
    return list(dict.fromkeys(name for name, _ in leaves if name not in nested))


def computed_fields(offers: list[Record]) -> dict[str, str]:
    """For each array of objects in an offer: its length, and the fields of its first elements."""
    found: dict[str, str] = {}
    for offer in offers:
        for name, value in _leaves(offer):
            if _is_records(value):
                found |= _inside(name.replace(".", "_"), _quoted(name), value, depth=0)
    return found


def outcome_keys(
    outcomes: list[Profile], columns: list[Profile], title: str
) -> tuple[dict[str, str], Sets, Profile]:
    """The keys of [outcomes], and the log's sets and offer ids that they refer to."""
    links = [
        (theirs, ours, overlap)
        for theirs in outcomes
        for ours in columns
        if ours.complete and (overlap := len(set(theirs.values()) & set(ours.values())))
    ]
    links.sort(key=lambda link: -link[2])
    cuts = {ours: Sets(ours) for _, ours, _ in links}
    matched = [
        (_pairs_in_common((search, offer), (sets, ids)), search, sets, offer, ids)
        for search, sets, _ in links[:_MOST_LINKS]
        for offer, ids, _ in links[:_MOST_LINKS]
        if search is not offer and cuts[sets].together > 0.5 and cuts[sets].tells_apart(ids)
    ]
    if not any(count for count, *_ in matched):
        raise InputError(f"no two columns of {title} name a search and one of its offers")
    _, search, sets, offer, ids = max(matched, key=_rank)
    keys = {"set_id": search.name, "alternative_id": offer.name}
    words = {word for each in EVENTS.values() for word in each}
    for each in outcomes:
        if not words.isdisjoint(each.values()):
            keys["event"] = each.name
    return keys, cuts[sets], ids


def _rank(match: tuple[int, Profile, Profile, Profile, Profile]) -> tuple[int, bool, bool]:
    count, _, sets, _, ids = match
    return count, names.is_set(sets.name), names.is_key(ids.name)


def _pairs_in_common(*tables: tuple[Profile, Profile]) -> int:
    theirs, ours = (
        set(zip(first.levels.expanded(), second.levels.expanded(), strict=True))
        for first, second in tables
    )
    return len(theirs & ours)


def _inside(name: str, path: str, array: list[Record], depth: int) -> dict[str, str]:
    found = {f"{name}_count": f"length({path})"}
    for at, element in enumerate(array[:_ELEMENTS] if not depth else ()):
        for key, value in _leaves(element):
            inner_name, inner_path = f"{name}_{at}_{key}", f"{path}[{at}].{_quoted(key)}"
            if _is_records(value):
                found |= _inside(inner_name.replace(".", "_"), inner_path, value, depth + 1)
            else:
                found[inner_name.replace(".", "_")] = inner_path
    return found


def _leaves(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _quoted(path: str) -> str:
    steps = path.split(".")
    return ".".join(s if s.isascii() and s.isidentifier() else f'"{s}"' for s in steps)
