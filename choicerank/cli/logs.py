"""`simulate` and `prepare`: commands that write a folder of training data."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from choicerank.cli.options import DEFAULT_STORE, StoreOption
from service.scoring.errors import InputError

app = typer.Typer()
simulate = typer.Typer(help="Write simulated data to try things on.", no_args_is_help=True)
app.add_typer(simulate, name="simulate")

Output = Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same data.")]
Format = Annotated[Literal["csv", "parquet"], typer.Option("--format", help="Of the table.")]


@simulate.command("itinerary", help="Flight searches with true probabilities, and their spec.")
@simulate.command("hotel", help="Hotel searches with true probabilities, and their spec.")
def simulate_searches(
    command: typer.Context,
    output: Output,
    searches: Annotated[int, typer.Option(help="How many searches.")] = 5000,
    alternatives: Annotated[int, typer.Option(help="The most offers in a search.")] = 30,
    position_bias: Annotated[
        float, typer.Option(help="Rank r multiplies an offer's odds by r to the minus this.")
    ] = 1.0,
    seed: Seed = 0,
    file_format: Format = "csv",
    overwrite: Overwrite = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    from training.simulate import simulate_blocks, spec_of
    from training.simulate.files import SPEC_FILE, write_spec, write_table

    kind, table = str(command.info_name), f"searches.{file_format}"
    blocks = simulate_blocks(kind, searches, seed, position_bias, alternatives)
    with _staged(output, [table, SPEC_FILE], overwrite) as folder:
        write_table(blocks, folder / table)
        write_spec(spec_of(kind), folder / table)
    typer.echo(f"Wrote {searches:,} simulated searches to {output / table}")
    _suggest(["train", output / SPEC_FILE], store)


@contextmanager
def _staged(output: Path, names: list[str], overwrite: bool) -> Iterator[Path]:
    """A folder whose files move to `output` once all are written, so a failure leaves none."""
    for name in names:
        if (output / name).exists() and not overwrite:
            raise InputError(f"{output / name} exists: choose another folder or pass --overwrite")
    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output, prefix=".writing-") as folder:
        yield Path(folder)
        for name in names:
            Path(folder, name).replace(output / name)


def _suggest(words: list[str | Path], store: Path) -> None:
    where = [] if store == DEFAULT_STORE else ["--store", str(store)]
    typer.echo(f"Next: {shlex.join(['choicerank', *map(str, words), *where])}")
