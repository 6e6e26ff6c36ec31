"""`simulate` and `prepare`: commands that write a folder of training data."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from choicerank.cli.options import DEFAULT_STORE, StoreOption
from choicerank.service.scoring.errors import InputError

app = typer.Typer()
simulate = typer.Typer(help="Write simulated data to try things on.", no_args_is_help=True)
prepare = typer.Typer(help="Turn a raw action log into training data.", no_args_is_help=True)
app.add_typer(prepare, name="prepare")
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
    from choicerank.training.simulate import simulate_blocks, spec_of
    from choicerank.training.simulate.files import SPEC_FILE, write_blocks, write_spec

    kind, table = str(command.info_name), f"searches.{file_format}"
    blocks = simulate_blocks(kind, searches, seed, position_bias, alternatives)
    with _staged(output, [table, SPEC_FILE], overwrite) as folder:
        write_blocks(blocks, folder / table)
        write_spec(spec_of(kind), folder / table)
    typer.echo(f"Wrote {searches:,} simulated searches to {output / table}")
    _suggest(["train", output / SPEC_FILE], store)


@simulate.command("shop")
def simulate_shop(
    output: Output,
    searches: Annotated[int, typer.Option(min=1, help="How many searches.")] = 20_000,
    alternatives: Annotated[int, typer.Option(min=2, max=2000, help="In each search.")] = 20,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A hotel shop's raw log: nested offers, returning users, clicks, and unbooked searches."""
    from choicerank.training.simulate.files import SHOP_FILES, write_shop
    from choicerank.training.simulate.shop import Shop

    with _staged(output, SHOP_FILES, overwrite) as folder:
        write_shop(Shop(searches, alternatives, seed), folder)
    log, events, _ = (output / name for name in SHOP_FILES)
    typer.echo(f"Wrote {searches:,} simulated searches to {log}, and what came of them to {events}")
    _suggest(["init", log, "--outcomes", events], DEFAULT_STORE)


@simulate.command("trivago")
def simulate_log(
    output: Output,
    actions: Annotated[int, typer.Option(min=1, help="How many rows the log has.")] = 100_000,
    users: Annotated[int | None, typer.Option(help="By default, one for each 21 actions.")] = None,
    seed: Seed = 0,
    file_format: Format = "csv",
    overwrite: Overwrite = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A raw action log and hotel metadata, in trivago's format."""
    from choicerank.training.simulate.files import write_blocks
    from choicerank.training.sources.trivago.simulate import LogSimulator

    simulator = LogSimulator(actions, max(1, actions // 21) if users is None else users, seed)
    log, metadata = f"log.{file_format}", f"item_metadata.{file_format}"
    with _staged(output, [log, metadata], overwrite) as folder:
        write_blocks([simulator.metadata()], folder / metadata)
        write_blocks(simulator.log(), folder / log)
    typer.echo(f"Wrote {actions:,} simulated actions to {output / log}")
    files: list[str | Path] = [output / log, "--metadata", output / metadata]
    _suggest(["prepare", "trivago", *files, "--output", output / "prepared"], store)


@prepare.command("trivago")
def prepare_log(
    log: Annotated[Path, typer.Argument(help="The actions, a row each.")],
    output: Output,
    metadata: Annotated[Path | None, typer.Option(help="item_id and properties.")] = None,
    task: Annotated[str, typer.Option(help="The name to serve it under.")] = "trivago",
    test_share: Annotated[
        float, typer.Option(help="The last share of clickouts to test on.")
    ] = 0.2,
    test_from: Annotated[
        int | None, typer.Option(min=0, help="Or the Unix time at which the test period starts.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of CSV files.")] = "utf-8",
    overwrite: Overwrite = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Turn a RecSys Challenge 2019 log into a training table and its spec."""
    from rich.console import Console
    from rich.progress import Progress

    from choicerank.training.simulate.files import SPEC_FILE
    from choicerank.training.sources.trivago.prepare import FILES, prepare_folder

    with _staged(output, FILES, overwrite) as folder, Progress(console=Console(stderr=True)) as bar:
        line = bar.add_task("", total=None)
        done = prepare_folder(
            log,
            metadata,
            folder,
            task=task,
            test_share=test_share,
            test_from=test_from,
            encoding=encoding,
            progress=lambda stage, at, of: bar.update(
                line, description=stage, completed=at, total=of
            ),
        )
    for note in done.notes:
        typer.echo(note)
    typer.echo(
        f"From {done.actions:,} actions, wrote {done.training_sets:,} training clickouts and "
        f"{done.test_sets:,} test clickouts (from timestamp {done.test_from}) to {output}"
    )
    _suggest(["train", output / SPEC_FILE], store)


@contextmanager
def _staged(output: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A folder whose files move to `output` once all are written, so a failure leaves none."""
    for name in names:
        if (output / name).exists() and not overwrite:
            raise InputError(f"{output / name} exists: choose another folder or pass --overwrite")
    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output, prefix=".writing-") as folder:
        yield Path(folder)
        for name in names:
            Path(folder, name).replace(output / name)


def _suggest(words: list[str | Path], store: str) -> None:
    where = [] if store == DEFAULT_STORE else ["--store", store]
    typer.echo(f"Next: {shlex.join(['choicerank', *map(str, words), *where])}")
