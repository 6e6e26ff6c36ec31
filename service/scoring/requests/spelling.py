"""Telling a misspelt field from one that the caller merely has no use for here."""

import re
from collections.abc import Iterable, Mapping

import msgspec

from choicerank.service.scoring.errors import InputError

_PUNCTUATION = re.compile(r"[\W_]")
_SHORTEST_WITH_TYPOS = 6  # a slip in a shorter name is often another word
_read_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Spelling:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(names)
        self._meant = {slip: name for name in sorted(self._names) for slip in _slips(_bare(name))}
        self._meant |= {_bare(name): name for name in sorted(self._names)}

    def check(self, given: Mapping[str, object], where: str) -> None:
        """Refuse a key that is nearly the name of an absent field."""
        if self._names <= given.keys():
            return
        for key in given:
            meant = None if key in self._names else self._meant.get(_bare(key))
            if meant is not None and meant not in given:
                raise InputError(f"missing; is {key[:80]!r} a misspelling of it?", where + meant)

    def check_body(self, body: bytes) -> None:
        self.check(_read_keys(body), "")


def _bare(name: str) -> str:
    return _PUNCTUATION.sub("", name.casefold())


def _slips(name: str) -> Iterable[str]:
    """A letter dropped, doubled, or swapped with the next."""
    for at in range(len(name) if len(name) >= _SHORTEST_WITH_TYPOS else 0):
        before, letter, after = name[:at], name[at], name[at + 1 :]
        if letter.isalpha():
            yield before + after
            yield before + 2 * letter + after
            yield before + after[:1] + letter + after[1:]
