"""`init`, `predict` and `evaluate`: commands that read a user's table."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from choicerank.cli.options import (
    DEFAULT_STORE,
    DateFormat,
    DecimalMark,
    Encoding,
    JsonOption,
    OutcomesFile,
    Separator,
    Sheet,
    StoreOption,
)
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import open_store

if TYPE_CHECKING:
    from choicerank.training.tables.files import DialectOptions

app = typer.Typer()

_FORMATS = "CSV, TSV, Parquet, JSON Lines or xlsx"


@app.command()
def init(
    data: Annotated[Path, typer.Argument(help=f"The table: {_FORMATS}.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The spec to write; TASK.toml if unset.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="The task's name; the file's if unset.")] = None,
    set_id: Annotated[
        str | None, typer.Option(help="The column that names each search, or several: a,b.")
    ] = None,
    choice: Annotated[str | None, typer.Option(help="The column of what was chosen.")] = None,
    outcomes: OutcomesFile = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing spec.")] = False,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,  # as on every command
) -> None:
    """Draft a commented spec for a table of choices."""
    from choicerank.training.spec import load_dialect
    from choicerank.training.tables.draft import draft_spec

    dialect = load_dialect(
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        date_format=date_format,
        sheet=sheet,
    )
    set_columns = [name.strip() for name in set_id.split(",")] if set_id else []
    draft = draft_spec(
        data, dialect, task=task, set_id=set_columns, choice=choice, outcomes=outcomes
    )
    output = output or Path(f"{draft.spec.task}.toml")
    _refuse_overwriting(data, output)
    if output.exists() and not force:
        raise InputError(f"{output} exists: choose another --output, or replace it with --force")
    output.parent.mkdir(parents=True, exist_ok=True)
    tables = {"data": data} | ({"outcomes": outcomes} if outcomes else {})
    text = draft.toml({section: _seen_from(output, path) for section, path in tables.items()})
    output.write_text(text, encoding="utf-8")
    typer.echo(text)
    step = "Next" if draft.is_ready else "Settle what it marks TO DO, then run"
    typer.echo(f"Wrote {output}. {step}: choicerank train {output}", err=True)


@app.command()
def predict(
    task: Annotated[str, typer.Argument(help="A task in the store.")],
    file: Annotated[Path, typer.Argument(help="A table laid out as the task's training data.")],
    output: Annotated[Path, typer.Option("--output", "-o", help=f"By its name: {_FORMATS}.")],
    model: Annotated[
        str | None, typer.Option(help="Such as hnet or hnet@3; the live default if unset.")
    ] = None,
    outcomes: OutcomesFile = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write the probability and rank of every alternative in a table."""
    from choicerank.service.experiments.live.state import open_live
    from choicerank.training.predict import predict as predict_table
    from choicerank.training.tables.writing import check_output, write_table

    check_output(output)
    _refuse_overwriting(file, output)
    release, name = open_live(open_store(store), task, model)
    result = predict_table(
        release,
        file,
        name,
        outcomes=outcomes,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        date_format=date_format,
        sheet=sheet,
    )
    write_table(result, output)
    for note in result.attrs["notes"]:
        typer.echo(note, err=True)
    typer.echo(f"Wrote {len(result):,} rows to {output}, scored by {name}@{release.version}.")


@app.command()
def evaluate(
    task: Annotated[str, typer.Argument(help="The task whose live release is measured.")],
    file: Annotated[
        Path | None, typer.Argument(help="Labelled sets, laid out as in training or as exported.")
    ] = None,
    events: Annotated[
        str | None,
        typer.Option(envvar="CHOICERANK_EVENTS", help="An event log, in place of a file."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Such as hnet@3, or 3 for that release.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="Another release or model to compare with: 2, hnet@2.")
    ] = None,
    outcomes: OutcomesFile = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Measure a release on labelled searches, or compare it with another."""
    from choicerank.cli.output import print_comparison, print_json, print_metrics
    from choicerank.service.experiments.live.state import open_live
    from choicerank.training.comparison import Contender, compare
    from choicerank.training.evaluate import evaluate
    from choicerank.training.predict import sets_for

    names = [model, against] if against else [model]
    releases, models = zip(
        *(open_live(open_store(store), task, each) for each in names), strict=True
    )
    if file:
        dialect: DialectOptions = {
            "encoding": encoding,
            "separator": separator,
            "decimal": decimal,
            "date_format": date_format,
            "sheet": sheet,
        }
        read = [
            sets_for(each, file, labelled=True, outcomes=outcomes, **dialect) for each in releases
        ]
        data, people, notes = [sets for _, sets in read], read[0][0].people, read[0][0].notes
    elif events:
        from choicerank.service.experiments.events.database import Database
        from choicerank.training.dataset.logged import logged_sets

        with closing(Database.existing(events)) as database:
            data, people, notes = logged_sets(database, releases)
    else:
        raise InputError("name a file of labelled searches, or an event log with --events")
    if against:
        first, second = map(Contender, releases, models, data)
        comparison = compare(first, second, people)
        comparison.notes[:0] = notes
        return (print_json if as_json else print_comparison)(comparison)
    metrics, more = evaluate(releases[0], data[0])
    found = {
        "task": task,
        "version": releases[0].version,
        "metrics": metrics,
        "notes": notes + more,
    }
    return print_json(found) if as_json else print_metrics(metrics, models[0], notes + more)


def _seen_from(spec: Path, table: Path) -> str:
    relative = os.path.relpath(table.resolve(), spec.parent.resolve())
    return Path(table if table.is_absolute() else relative).as_posix()


def _refuse_overwriting(data: Path, output: Path) -> None:
    if output.resolve() == data.resolve():
        raise InputError("is the input file, which would be lost", "--output")
    if output.resolve().is_relative_to(data.resolve()):
        raise InputError("is inside the input folder, so would be read as part of it", "--output")
