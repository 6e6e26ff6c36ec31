"""Errors in the words of a spec's author, not of the library that validates it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from msgspec import Struct

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.spec import (
    Alternatives,
    Context,
    Data,
    History,
    Outcomes,
    Spec,
)

_SECTIONS: dict[str, type[Struct]] = {
    "data": Data,
    "alternatives": Alternatives,
    "context": Context,
    "outcomes": Outcomes,
    "history": History,
}
_ALLOWED = {
    "alternatives.monotone": 'must be "increasing" or "decreasing" or "none" for each feature',
    "data.layout": 'must be "long" or "wide"',
    "data.coding": 'must be "count", "id" or "place"',
    "data.decimal": 'must be "." or ","',
    "data.separator": "must be one ASCII character",
}


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not among the known ones."""
    names = list(known)
    if close := get_close_matches(name, names, n=1, cutoff=0.7):
        return f"did you mean {close[0]!r}?"
    return f"there are {', '.join(each[:40] for each in names[:30])}{', ...' * (len(names) > 30)}"


def explained(error: Exception) -> InputError:
    """`error` is msgspec's, such as "Expected `str`, got `int` - at `$.data.choice`"."""
    cause, _, path = str(error).partition(" - at `")
    key = path.partition("$")[2].strip(".`").replace("[...]", "")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        return InputError("missing from the spec", f"{key}.{missing[1]}".lstrip("."))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
        advice = suggestion(unknown[1], _SECTIONS.get(key, Spec).__struct_fields__)
        return InputError(f"no such key in a spec; {advice}", f"{key}.{unknown[1]}".lstrip("."))
    cause = cause[0].lower() + cause[1:].replace("`", "").replace(" | null", "")
    return InputError(_ALLOWED.get(key, cause), key or "spec")
