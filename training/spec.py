"""The spec: which columns of a table mean what."""

import json
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Kind
from choicerank.service.scoring.release.store import check_task
from choicerank.service.scoring.requests.encoding import level_of

UNFIT_IN_A_NAME = re.compile(r'["\\\x00-\x1f]')  # for a field of a request

Name = Annotated[str, Meta(min_length=1)]
Value = str | int | float | bool
Period = Annotated[float, Meta(gt=0, le=sys.float_info.max)]


class _Section(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Dialect(_Section, frozen=True, kw_only=True):
    """How a file is written. Only the encoding is never worked out from the file."""

    encoding: str = "utf-8"
    separator: Annotated[str, Meta(pattern=r"^[\t -~]\Z")] | None = None
    decimal: Literal[".", ","] | None = None
    date_format: Name | None = None
    sheet: Name | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"{self.encoding!r} is not a known text encoding") from None


class Data(Dialect, frozen=True, kw_only=True):
    path: Name | None = None
    layout: Literal["long", "wide"] = "long"
    set_id: Name | None = None
    alternative_id: Name | None = None
    choice: Name
    group: Name | None = None
    time: Name | None = None
    test_from: float | str | None = None
    position: Name | None = None
    available: Name | None = None
    keep: dict[Name, list[Value]] = {}
    allow_leaks: list[Name] = []
    alternatives: dict[Name, Value] = {}
    columns: str = "{feature}_{alternative}"


class Context(_Section, frozen=True, kw_only=True):
    numeric: list[Name] = []
    categorical: list[Name] = []
    dates: list[Name] = []
    lists: dict[Name, Name] = {}
    cyclic: dict[Name, Period] = {}
    optional: list[Name] = []
    derived: list[Name] = []

    def features(self) -> tuple[Feature, ...]:
        """As declared: without the levels and summaries that training rows add."""
        kinds: dict[Kind, Iterable[str]] = {
            "numeric": self.numeric,
            "categorical": self.categorical,
            "date": self.dates,
            "list": self.lists,
        }
        return tuple(self._feature(name, kind) for kind, names in kinds.items() for name in names)

    def _feature(self, name: str, kind: Kind) -> Feature:
        return Feature(
            name=name,
            kind=kind,
            optional=name in self.optional,
            derived=name in self.derived,
            separator=self.lists.get(name, "|"),
            period=self.cyclic.get(name),
        )


class Alternatives(Context, frozen=True, kw_only=True):
    price: Name | None = None  # it is monotone unless `monotone` says "none"
    monotone: dict[Name, Literal["increasing", "decreasing", "none"]] = {}

    def _feature(self, name: str, kind: Kind) -> Feature:
        direction = self.monotone.get(name, "decreasing" if name == self.price else "none")
        feature = super()._feature(name, kind)
        return feature if direction == "none" else replace(feature, monotone=direction)


class History(_Section, frozen=True, kw_only=True):
    format: Literal["trivago"]
    files: list[Name] = []


class Spec(_Section, frozen=True, kw_only=True):
    task: str
    source: str = ""  # the credit for the data
    example: dict[str, Any] | None = None  # a request; a spec may name its JSON file instead
    data: Data
    alternatives: Alternatives
    context: Context = field(default_factory=Context)
    history: History | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain data that `load_spec` takes back, with no path of the machine that trained."""
        history = self.history and replace(self.history, files=list(self.attachments()))
        portable = replace(self, data=replace(self.data, path=None), history=history, example=None)
        plain: dict[str, Any] = msgspec.to_builtins(portable)
        return plain

    def attachments(self) -> dict[str, Path]:
        """The files that travel in the release."""
        paths = map(Path, self.history.files if self.history else ())
        return {path.name: path for path in paths}

    def _located(self, folder: Path) -> Self:
        data = replace(self.data, path=self.data.path and str(folder / self.data.path))
        files = [str(folder / file) for file in self.history.files] if self.history else []
        return replace(self, data=data, history=self.history and replace(self.history, files=files))


class _WithDialect(Struct):
    data: Dialect


def load_spec(source: Spec | Mapping[str, Any] | Path | str) -> Spec:
    """From a TOML file, whose paths are relative to it, or from the same keys in a dict."""
    if isinstance(source, Spec):
        return source
    if isinstance(source, Mapping):
        folder, plain = Path(), dict(source)
    else:
        folder, plain = Path(source).parent, _parsed(Path(source), tomllib.loads)
    if isinstance(plain.get("example"), str):
        plain["example"] = _parsed(folder / plain["example"], json.loads)
    try:
        spec = msgspec.convert(msgspec.to_builtins(plain, enc_hook=_plain), Spec)
    except (msgspec.ValidationError, TypeError, ValueError) as error:
        raise _explained(error) from None
    check_task(spec.task)
    _check_data(spec.data)
    _check_features(spec)
    return spec._located(folder)


def load_dialect(**keys: str | None) -> Dialect:
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return msgspec.convert({"data": given}, _WithDialect).data
    except msgspec.ValidationError as error:
        raise _explained(error) from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not among the known ones."""
    names = list(known)
    if close := get_close_matches(name, names, n=1, cutoff=0.7):
        return f"did you mean {close[0]!r}?"
    return f"there are {', '.join(each[:40] for each in names[:30])}{', ...' * (len(names) > 30)}"


def _plain(value: object) -> object:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, date):  # such as a pandas Timestamp
        return value.isoformat()
    raise TypeError(f"a spec cannot hold a {type(value).__name__}")


def _parsed(path: Path, parse: Any) -> Any:
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        kind = "JSON" if parse is json.loads else "TOML"
        mistaken = kind == "TOML" and path.suffix != ".toml"
        advice = "; this must be a spec, and `choicerank init` drafts one" * mistaken
        raise InputError(f"{path} is not valid {kind}: {error}{advice}") from None


def _explained(error: Exception) -> InputError:
    cause, _, path = str(error).partition(" - at `")
    key = path.partition("$")[2].strip(".`").replace("[...]", "")
    if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", cause):
        sections = {"data": Data, "alternatives": Alternatives, "context": Context}
        keys = (sections | {"history": History}).get(key, Spec).__struct_fields__
        unknown = f"no such key in a spec; {suggestion(named[2], keys)}"
        cause = unknown if named[1] == "contains unknown" else "missing from the spec"
        return InputError(cause, f"{key}.{named[2]}".lstrip("."))
    allowed = {
        "alternatives.monotone": 'must be "increasing" or "decreasing" or "none" for each feature',
        "data.layout": 'must be "long" or "wide"',
        "data.decimal": 'must be "." or ","',
        "data.separator": "must be one ASCII character",
    }
    cause = cause[0].lower() + cause[1:].replace("`", "").replace(" | null", "")
    return InputError(allowed.get(key, cause), key or "spec")


def _require(holds: object, key: str, message: str) -> None:
    if not holds:
        raise InputError(message, key)


def _check_data(data: Data) -> None:
    _require(data.time or data.test_from is None, "data.test_from", "needs data.time")
    if data.layout == "long":
        _require(not data.alternatives, "data.alternatives", 'needs layout = "wide"')
        _require(data.set_id, "data.set_id", "missing from the spec")
        return
    codes = set(map(level_of, data.alternatives.values())) - {""}
    _require(
        len(codes) == len(data.alternatives) > 1,
        "data.alternatives",
        f"give two or more alternatives, each with its own value of {data.choice!r}",
    )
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


def _check_features(spec: Spec) -> None:
    own = [feature.name for feature in spec.alternatives.features()]
    shared = [feature.name for feature in spec.context.features()]
    _require(own, "alternatives", "list at least one feature")
    _require(
        "id" not in own,
        "alternatives",
        "'id' names an alternative, so it is no feature: rename the column",
    )
    for name, times in Counter(own + shared).items():
        _require(times == 1, name, "is listed as a feature more than once")
        _require(name != spec.data.choice, name, "is the choice, so it cannot be a feature")
        _require(
            not UNFIT_IN_A_NAME.search(name),
            name,
            "a feature's name cannot hold a quote, a backslash or a control character",
        )

    def among(key: str, names: Iterable[str], known: list[str], what: str) -> None:
        for name in names:
            _require(name in known, key, f"{name!r} is not {what}")

    for key, section, names in (
        ("alternatives", spec.alternatives, own),
        ("context", spec.context, shared),
    ):
        among(f"{key}.cyclic", section.cyclic, section.numeric, f"under {key}.numeric")
        among(f"{key}.optional", section.optional, names, f"a feature under [{key}]")
        among(f"{key}.derived", section.derived, names, f"a feature under [{key}]")
        _require(spec.history or not section.derived, f"{key}.derived", "needs a [history] table")
    straight = [name for name in spec.alternatives.numeric if name not in spec.alternatives.cyclic]
    among(
        "alternatives.monotone",
        spec.alternatives.monotone,
        straight,
        "a numeric, non-cyclic feature",
    )
    price = filter(None, [spec.alternatives.price])
    among("alternatives.price", price, straight, "a numeric, non-cyclic feature")
    among("data.allow_leaks", spec.data.allow_leaks, own + shared, "a feature")
