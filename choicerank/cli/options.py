"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from choicerank.service.scoring.errors import InputError

DEFAULT_STORE = "models_store"

StoreOption = Annotated[
    str,
    typer.Option(
        "--store", envvar="CHOICERANK_STORE", help="A folder of releases, or s3://bucket/prefix."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Task = Annotated[str, typer.Argument(help="The ranking problem, such as itinerary.")]
SpecFile = Annotated[Path, typer.Argument(help="The TOML file that describes the data.")]
Events = Annotated[
    str,
    typer.Option(envvar="CHOICERANK_EVENTS", help="The server's SQLite file or PostgreSQL URL."),
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Even if it is no better than a guess, or needs new fields."),
]
BookingWindow = Annotated[
    str, typer.Option(help="How long a search may wait for its booking: 30m, 12h, 7d.")
]
OutcomesFile = Annotated[Path | None, typer.Option(help="A second table, of bookings and clicks.")]
Encoding = Annotated[str | None, typer.Option(help="Of a text file, if not UTF-8.")]
Separator = Annotated[str | None, typer.Option(help="Between cells.")]
DecimalMark = Annotated[str | None, typer.Option(help="The decimal mark: . or ,")]
DateFormat = Annotated[str | None, typer.Option(help="Such as %d/%m/%Y.")]
Sheet = Annotated[str | None, typer.Option(help="Of a workbook that has several.")]


def seconds_of(duration: str, option: str = "window") -> float:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,5})([smhd])", duration)):
        raise InputError(f"expected a duration such as 30m, 12h or 7d, not {duration!r}", option)
    return int(match[1]) * {"s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}[match[2]]
