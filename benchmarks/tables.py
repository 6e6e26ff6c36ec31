"""Results as Markdown, ready for the docs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
