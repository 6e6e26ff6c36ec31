"""What drafting has found out about a table's layout."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Layout:
    """Keys of [data]. An open question stands in the draft as a TO DO, with its key's guess."""

    keys: dict[str, Any]
    questions: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)  # comments at a key's line
    suggestions: dict[str, Any] = field(default_factory=dict)  # keys for the user to enable
    own_features: list[str] = field(default_factory=list)  # of a wide table's grid
    grid_columns: list[str] = field(default_factory=list)


def toml_value(level: str) -> str | int:
    """A level as a spec's author would write it."""
    is_whole = level.removeprefix("-").isdecimal() and len(level) < 10 and str(int(level)) == level
    return int(level) if is_whole else level
