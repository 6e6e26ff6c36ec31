"""Limits that keep a small file from taking much memory or time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from choicerank.service.scoring.errors import LimitError

MAX_PACKING = 200  # times; tables pack by 5 to 50, and blank lines by 1,000
FREE_BYTES = 32_000_000
CELLS_A_BYTE = 4
FREE_CELLS = 5_000_000
_BLOCK = 2**20


def check_unpacked_size(path: Path, size: int) -> None:
    if size > max(FREE_BYTES, MAX_PACKING * path.stat().st_size):
        raise LimitError(
            f"{path} unpacks to over {MAX_PACKING} times its size, which is the limit: "
            "if it is a real table, save it unpacked"
        )


def check_packing(path: Path) -> None:
    """Of a text file that may be compressed."""
    with pa.input_stream(path) as stream:
        size = 0
        while isinstance(stream, pa.CompressedInputStream) and (block := stream.read(_BLOCK)):
            size += len(block)
            check_unpacked_size(path, size)


def check_cells(path: Path, cells: int, content_bytes: int) -> None:
    """An empty cell takes memory, though the file may not spend a byte on it."""
    if cells > FREE_CELLS + CELLS_A_BYTE * content_bytes:
        raise LimitError(
            f"{path} is nearly all blank, past the limit of {FREE_CELLS:,} empty cells: "
            "remove its blank lines and empty columns"
        )


def check_blank_lines(path: Path, columns: int) -> None:
    lines = content_bytes = 0
    for block in _blocks(path):
        lines += max(block.count(b"\n"), block.count(b"\r"))
        content_bytes += len(block.translate(None, b" \r\n\0"))
        check_cells(path, lines * columns, content_bytes)


def _blocks(path: Path) -> Iterator[bytes]:
    with pa.input_stream(path) as stream:
        while block := stream.read(_BLOCK):
            yield block
