"""What the keys of a spec must satisfy together, which no single key's type can say."""

import re
from collections import Counter
from collections.abc import Iterable

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.spec import Context, Data, Spec
from choicerank.service.scoring.release.store import check_task
from choicerank.service.scoring.requests.encoding import level_of
from choicerank.service.scoring.sources.computed import field_reader

UNFIT_IN_A_NAME = re.compile(r'["\\\x00-\x1f]')  # for a field of a request


def check_spec(spec: Spec) -> None:
    data = spec.data
    check_task(spec.task)
    _require(data.time or data.test_from is None, "data.test_from", "needs data.time")
    _require(data.time or not data.unbooked_span, "data.unbooked_span", "needs data.time")
    _require(data.time or not data.user, "data.user", "needs data.time, to tell what came earlier")
    _check_targets(spec)
    if data.layout == "long":
        _check_long(data)
    else:
        _check_wide(data)
    _check_feature_names(spec)
    _check_section(spec, "alternatives", spec.alternatives)
    _check_section(spec, "context", spec.context)
    _check_roles(spec)


def _check_targets(spec: Spec) -> None:
    data = spec.data
    if spec.outcomes:
        _require(not (data.choice or data.clicks), "outcomes", "replaces data.choice and clicks")
    else:
        _require(data.choice, "data.choice", "missing from the spec")
    _require(data.chosen is None or not data.coding, "data.chosen", "cannot go with data.coding")
    needs_ids = spec.outcomes or (data.none is not None and data.layout == "long")
    has_ids = data.alternative_id or data.layout == "wide"
    _require(has_ids or not needs_ids, "data.alternative_id", "missing from the spec")


def _check_long(data: Data) -> None:
    _require(not data.alternatives, "data.alternatives", 'needs layout = "wide"')
    _require(data.set_id, "data.set_id", "missing from the spec")


def _check_wide(data: Data) -> None:
    codes = set(map(level_of, data.alternatives.values())) - {""}
    _require(
        len(codes) == len(data.alternatives) > 1,
        "data.alternatives",
        f"give two or more alternatives, each with its own value of {data.choice!r}",
    )
    _require(not data.offers, "data.offers", 'cannot go with layout = "wide"')
    _require(not data.alternative_id, "data.alternative_id", "in a wide file the names are the ids")
    _require(
        "{feature}" in data.columns and "{alternative}" in data.columns,
        "data.columns",
        "must hold {feature} and {alternative}",
    )
    _require(
        "{alternative}" in (data.available or "{alternative}"),
        "data.available",
        "must hold {alternative}",
    )


def _check_feature_names(spec: Spec) -> None:
    own, shared = _names(spec.alternatives), _names(spec.context)
    _require(own, "alternatives", "list at least one feature")
    _require(
        "id" not in own or "id" in spec.alternatives.items,
        "alternatives",
        "'id' names an alternative, so it is no feature: rename the column",
    )
    for name, times in Counter(own + shared).items():
        _require(times == 1, name, "is listed as a feature more than once")
        _require(name != spec.data.choice, name, "is the choice, so it cannot be a feature")
        _require(name != spec.data.clicks, name, "is the clicks, so it cannot be a feature")
        _require(
            not UNFIT_IN_A_NAME.search(name),
            name,
            "a feature's name cannot hold a quote, a backslash or a control character",
        )


def _check_section(spec: Spec, key: str, section: Context) -> None:
    _require_among(f"{key}.cyclic", section.cyclic, section.numeric, f"under {key}.numeric")
    _require_among(f"{key}.optional", section.optional, _names(section), f"a feature under [{key}]")
    _require_among(f"{key}.derived", section.derived, _names(section), f"a feature under [{key}]")
    _require_among(f"{key}.units", section.units, section.numeric, f"under {key}.numeric")
    _require(spec.history or not section.derived, f"{key}.derived", "needs a [history] table")


def _check_roles(spec: Spec) -> None:
    own = spec.alternatives
    amounts = [name for name in own.numeric if name not in own.cyclic]
    what = "a numeric, non-cyclic feature"
    _require_among("alternatives.monotone", own.monotone, amounts, what)
    _require_among("alternatives.price", filter(None, [own.price]), amounts, what)
    _require_among("alternatives.computed", own.computed, _names(own), "listed as a feature")
    for name, expression in own.computed.items():
        field_reader(name, expression)
    every = _names(own) + _names(spec.context)
    _require_among("data.allow_leaks", spec.data.allow_leaks, every, "a feature")


def _names(section: Context) -> list[str]:
    return [feature.name for feature in section.features()]


def _require(holds: object, key: str, message: str) -> None:
    if not holds:
        raise InputError(message, key)


def _require_among(key: str, names: Iterable[str], known: list[str], what: str) -> None:
    for name in names:
        _require(name in known, key, f"{name!r} is not {what}")
