"""Results as Markdown, ready for the docs."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
