"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = Path("models_store")

StoreOption = Annotated[
    Path, typer.Option("--store", envvar="CHOICERANK_STORE", help="The folder of releases.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
