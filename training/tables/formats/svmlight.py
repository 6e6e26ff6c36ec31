"""SVMlight with queries, as learning-to-rank tools read it: `1 qid:7 1:180 2:0.5 # comment`."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.training.spec import Dialect
from choicerank.training.tables.column import Column
from choicerank.training.tables.formats.header import SAMPLE_ROWS
from choicerank.training.tables.formats.limits import check_blank_lines
from choicerank.training.tables.formats.streams import text_lines
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table

MAX_FEATURES = 2000
_FEATURE = re.compile(r"f\d+")
_ROW = re.compile(r"\s*[-+.\d]+\s+qid:\d")
_ROWS_A_BLOCK = 5000  # scikit-learn's time grows with the square of the rows that it is given

Row = tuple[int, str]  # a line's number and text


class _SparseTable(Table):
    """The format leaves zeros out, so a feature that no line names is zero throughout."""

    def __contains__(self, name: str) -> bool:
        return bool(_FEATURE.fullmatch(name)) or super().__contains__(name)

    def column(self, name: str) -> Column:
        if name in self and not super().__contains__(name):
            return Column(_cells(np.zeros(len(self))), lambda _: name, self.notation)
        return super().column(name)


def starts_with_a_query(path: Path, dialect: Dialect) -> bool:
    """The format has no usual suffix: the public datasets are called train.txt or rank.test."""
    with text_lines(path, dialect.encoding) as lines:
        return any(_ROW.match(line) for _, line in islice(_rows(islice(lines, SAMPLE_ROWS)), 1))


def read(path: Path, dialect: Dialect) -> Table:
    """The columns are `qid`, `label`, and `f1`, `f2` and so on for the features."""
    from scipy import sparse

    check_blank_lines(path, columns=1)
    blocks = []
    with text_lines(path, dialect.encoding) as lines:
        rows = _rows(lines)
        while block := list(islice(rows, _ROWS_A_BLOCK)):
            blocks.append(_parsed(block, path))
    if not blocks:
        raise InputError(f"{path} is empty")
    matrices, *others = zip(*blocks, strict=True)
    labels, queries, numbers = map(np.concatenate, others)
    used = np.unique(np.concatenate([matrix.indices for matrix in matrices]))
    if len(used) > MAX_FEATURES:
        raise LimitError(f"{path} has {len(used):,} features, and the limit is {MAX_FEATURES:,}")
    renumbered = [
        sparse.csr_array(
            (each.data, np.searchsorted(used, each.indices), each.indptr),
            (each.shape[0], len(used)),
        )
        for each in matrices
    ]
    features = sparse.vstack(renumbered).tocsc()

    def feature(at: int) -> pa.ChunkedArray:
        return _cells(features[:, [at]].toarray().ravel())

    columns = [("qid", partial(_cells, queries)), ("label", partial(_cells, labels))]
    columns += [(f"f{number}", partial(feature, at)) for at, number in enumerate(used)]
    return _SparseTable(path.name, columns, numbers, Notation(dialect))


def _rows(lines: Iterable[str]) -> Iterator[Row]:
    numbered = enumerate(lines, start=1)
    return ((number, line) for number, line in numbered if line.partition("#")[0].strip())


def _parsed(block: list[Row], path: Path) -> tuple[Any, ...]:
    """The features, labels, queries and line numbers."""
    from sklearn.datasets import load_svmlight_file

    numbers, lines = zip(*block, strict=True)
    text = io.BytesIO("".join(lines).encode())
    try:
        features, labels, queries = load_svmlight_file(text, zero_based=True, query_id=True)
        if len(queries) < len(labels):
            raise ValueError("it has no qid, which says what was shown together")
    except (ValueError, OverflowError) as error:
        for row in block if len(block) > 1 else ():  # to name the line
            _parsed([row], path)
        raise InputError(f"{path.name}, row {numbers[0]} is not SVMlight: {error}") from None
    return features, labels, queries, np.array(numbers)


def _cells(values: Any) -> pa.ChunkedArray:
    return pa.chunked_array([values])
