"""A pandas DataFrame."""

from functools import partial

import pandas as pd

from choicerank.training.spec import Dialect
from choicerank.training.tables.formats.cells import cells_of
from choicerank.training.tables.notation import Notation
from choicerank.training.tables.table import Table


def read(frame: pd.DataFrame, dialect: Dialect) -> Table:
    columns = [(str(name), partial(cells_of, values)) for name, values in frame.items()]
    labels = frame.index if frame.index.nlevels == 1 else range(len(frame))
    return Table("the DataFrame", columns, labels, Notation(dialect))
