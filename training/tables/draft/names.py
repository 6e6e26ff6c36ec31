"""What a column's name suggests, where its values leave a doubt."""

import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# The firmest commitment first: where a table has both, a booking is the choice and not a click.
_OUTCOMES = (
    _set("choice chosen chose"),
    _set("booked booking bookings purchase purchased bought reserved ordered converted sold"),
    _set("selected picked"),
    _set("click clicked clicks clickout"),
    _set("label target y passengers pax depvar response answer best"),
)
_OUTCOME_FILLERS = _set("is was has bool flag n num count mode alt alternative option")
_KEY = _set("id ids key no nr num number uuid")
_PERSON = _set(
    "user customer visitor person respondent resp subject household hh participant traveller "
    "traveler guest client member"
)
_NONE = _set("none nochoice nobuy nopurchase optout outside neither")
_POSITION = _set("position pos rank slot order")
_POSITION_FILLERS = _set("list display displayed shown at search result page serp")
_PRICE = _set("price fare cost")
_PRICE_FILLERS = _set("total grand usd eur gbp amount value nightly per night ticket room 0")
_CODES = _set(
    "id code type kind class category group segment status purpose carrier airline airport brand "
    "equipment origin destination dest city country region site platform device channel "
    "period timeperiod weekday dow month season"
)

_SET = _set(
    "search srch query session request case set obs observation situation individual indiv chid "
    "booking task trip qid"
)
_ALTERNATIVE = _set(
    "alt alternative offer option item itinerary flight hotel prop property room mode concept"
)
AVAILABLE = _set("av avail available availability")
ATTRIBUTE = _PRICE | AVAILABLE | _set("time tt co duration wait stops distance quality comfort")
_UNITS = {
    **{code: code.upper() for code in _set("usd eur gbp chf")},
    **{word: word for word in _set("minutes hours days km")},
    "min": "minutes",
}
_JOINED_KEY = re.compile(r"\b(alt|case|resp|user|obs|choice|person|hh)(id|num|no)\b")


def words(name: str) -> list[str]:
    """`outDepTime`, `out_dep_time` and `Out dep time` agree."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.findall(r"[^\W_]+", _JOINED_KEY.sub(r"\1 \2", spaced))


def has(name: str, hints: frozenset[str]) -> bool:
    return not hints.isdisjoint(words(name))


def _only(name: str, hints: frozenset[str], fillers: frozenset[str]) -> bool:
    return has(name, hints) and set(words(name)) <= hints | fillers


def outcome_rank(name: str) -> int | None:
    ranks = (at for at, hints in enumerate(_OUTCOMES) if _only(name, hints, _OUTCOME_FILLERS))
    return next(ranks, None)


def is_outcome(name: str) -> bool:
    """Not `label` or `passengers`, which may as well describe the search."""
    is_runner_up = _only(name, _set("second worst least"), _OUTCOMES[0] | _set("best"))
    return is_runner_up or outcome_rank(name) not in (None, len(_OUTCOMES) - 1)


def is_click(name: str) -> bool:
    return _only(name, _OUTCOMES[3], _OUTCOME_FILLERS)


def is_set(name: str) -> bool:
    return _only(name, _SET, _KEY | _set("choice"))


def is_alternative(name: str) -> bool:
    return _only(name, _ALTERNATIVE, _KEY | _set("type name code"))


def is_position(name: str) -> bool:
    return _only(name, _POSITION, _POSITION_FILLERS)


def is_weight(name: str) -> bool:
    return _only(name, _set("weight weights wt wgt"), _set("sample sampling survey case obs"))


def is_none(value: str) -> bool:
    return "".join(words(value)) in _NONE


def is_moment(name: str) -> bool:
    """Whether a date would be that of the search, not of the trip."""
    return _only(
        name, _set("date time at on timestamp ts"), _SET | _set("searched booked created event")
    )


def is_key(name: str) -> bool:
    return has(name, _KEY)


def is_person(name: str) -> bool:
    return words(name) == ["id"] or _only(name, _PERSON, _KEY)


def is_price(name: str) -> bool:
    return _only(name, _PRICE | _set("prices fares"), _PRICE_FILLERS)


def is_availability(name: str) -> bool:
    return _only(name, AVAILABLE, _OUTCOME_FILLERS)


def is_earning(name: str) -> bool:
    return has(name, _set("margin commission profit"))


def is_truth(name: str) -> bool:
    return _only(name, _set("prob probability"), _set("true choice predicted"))


def is_code(name: str) -> bool:
    """Whether its whole numbers would be labels, not amounts."""
    parts = words(name)
    return bool(parts) and (
        parts[0] == "id" or parts[-1] in _CODES or parts[-2:] == ["week", "day"]
    )


def unit(name: str) -> str | None:
    """The unit that the name ends in."""
    return _UNITS.get("".join(words(name)[-1:]))


def period(name: str, highest: float) -> int | None:
    """The length of a day in the column's unit, if it is a time of day."""
    parts = set(words(name))
    clock = parts & _set("time hour hours at minute minutes second seconds") or len(parts) == 1
    moment = any(part.startswith(("dep", "arr")) for part in parts) or parts == {"hour"}
    if not (clock and moment) or parts & _set("to until before since delay"):
        return None
    return next((day for day in (24, 1440, 86_400) if day / 2 < highest <= day), None)
