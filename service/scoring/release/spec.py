"""The sections of a spec, and the type of each key. A release keeps the spec it was trained on."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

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
    offers: Name | None = None  # a row is a search, and this field holds its array of offers
    set_id: Name | Annotated[list[Name], Meta(min_length=1)] | None = None
    alternative_id: Name | None = None
    choice: Name | None = None
    chosen: Value | None = None  # the value of `choice` that marks the chosen row
    coding: Literal["count", "id", "place"] | None = None  # of `choice`
    none: Value | None = None  # the alternative that stands for booking nothing
    clicks: Name | None = None
    weight: Name | None = None
    unbooked_rate: Annotated[float, Meta(gt=0, le=1)] = 1.0  # at which such searches were sampled
    unbooked_span: tuple[float | str, float | str] | None = None  # the times that have them
    group: Name | None = None
    user: Name | None = None
    time: Name | None = None
    test_from: float | str | None = None
    position: Name | None = None
    available: Name | None = None
    keep: dict[Name, list[Value]] = {}
    allow_leaks: list[Name] = []
    alternatives: dict[Name, Value] = {}
    columns: str = "{feature}_{alternative}"

    @property
    def set_columns(self) -> list[str]:
        return [self.set_id] if isinstance(self.set_id, str) else self.set_id or []


class Outcomes(Dialect, frozen=True, kw_only=True):
    """A second table, with a row for each booking, click or cancellation."""

    path: Name | None = None
    set_id: Name | Annotated[list[Name], Meta(min_length=1)]
    alternative_id: Name
    event: Name | None = None


class Context(_Section, frozen=True, kw_only=True):
    numeric: list[Name] = []
    categorical: list[Name] = []
    dates: list[Name] = []
    lists: dict[Name, Name] = {}
    cyclic: dict[Name, Period] = {}
    optional: list[Name] = []
    derived: list[Name] = []
    units: dict[Name, Name] = {}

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
            unit=self.units.get(name),
        )


class Alternatives(Context, frozen=True, kw_only=True):
    price: Name | None = None  # it is monotone unless `monotone` says "none"
    monotone: dict[Name, Literal["increasing", "decreasing", "none"]] = {}
    items: list[Name] = []  # ids with any number of levels, known by their record
    computed: dict[Name, Name] = {}  # the JMESPath expression of each

    def features(self) -> tuple[Feature, ...]:
        return (*super().features(), *(self._feature(name, "item") for name in self.items))

    def _feature(self, name: str, kind: Kind) -> Feature:
        direction = self.monotone.get(name, "decreasing" if name == self.price else "none")
        feature = replace(super()._feature(name, kind), expression=self.computed.get(name))
        return feature if direction == "none" else replace(feature, monotone=direction)


class History(_Section, frozen=True, kw_only=True):
    format: Name  # of the action log, which is also the name of its source
    files: list[Name] = []


class Spec(_Section, frozen=True, kw_only=True):
    task: str
    source: str = ""  # the credit for the data
    example: dict[str, Any] | None = None  # a request; a spec may name its JSON file instead
    data: Data
    alternatives: Alternatives
    context: Context = field(default_factory=Context)
    outcomes: Outcomes | None = None
    history: History | None = None

    def portable(self) -> Self:
        """With no path of the machine that trained."""
        return replace(
            self,
            data=replace(self.data, path=None),
            outcomes=self.outcomes and replace(self.outcomes, path=None),
            history=self.history and replace(self.history, files=list(self.attachments())),
            example=None,
        )

    def attachments(self) -> dict[str, Path]:
        """The files that travel in the release."""
        paths = map(Path, self.history.files if self.history else ())
        return {path.name: path for path in paths}

    def relative_to(self, folder: Path) -> Self:
        """With its paths taken from this folder."""

        def located(path: str | None) -> str | None:
            return path and str(folder / path)

        outcomes, history = self.outcomes, self.history
        return replace(
            self,
            data=replace(self.data, path=located(self.data.path)),
            outcomes=outcomes and replace(outcomes, path=located(outcomes.path)),
            history=history and replace(history, files=[str(folder / f) for f in history.files]),
        )
