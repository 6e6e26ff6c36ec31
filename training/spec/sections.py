"""The sections of a spec, and the type of each key."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Feature, Kind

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

    def relative_to(self, folder: Path) -> Self:
        """With its paths taken from this folder."""
        data = replace(self.data, path=self.data.path and str(folder / self.data.path))
        files = [str(folder / file) for file in self.history.files] if self.history else []
        return replace(self, data=data, history=self.history and replace(self.history, files=files))
