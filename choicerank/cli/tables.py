"""`init`, `predict` and `evaluate`: commands that read a user's table."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from choicerank.cli.metrics_table import show_metrics
from choicerank.cli.options import DEFAULT_STORE, JsonOption, StoreOption
from choicerank.service.scoring.errors import InputError

app = typer.Typer()

_FORMATS = "CSV, TSV, Parquet, JSON Lines or xlsx"

_Encoding = Annotated[str | None, typer.Option(help="Of a text file, if not UTF-8.")]
_Separator = Annotated[str | None, typer.Option(help="Between cells.")]
_Decimal = Annotated[str | None, typer.Option(help="The decimal mark: . or ,")]
_DateFormat = Annotated[str | None, typer.Option(help="Such as %d/%m/%Y.")]
_Outcomes = Annotated[Path | None, typer.Option(help="A second table, of bookings and clicks.")]
_Sheet = Annotated[str | None, typer.Option(help="Of a workbook that has several.")]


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
    outcomes: _Outcomes = None,
    encoding: _Encoding = None,
    separator: _Separator = None,
    decimal: _Decimal = None,
    date_format: _DateFormat = None,
    sheet: _Sheet = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing spec.")] = False,
    store: Annotated[Path | None, typer.Option(hidden=True)] = None,  # as on every command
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
    encoding: _Encoding = None,
    separator: _Separator = None,
    decimal: _Decimal = None,
    date_format: _DateFormat = None,
    sheet: _Sheet = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write the probability and rank of every alternative in a table."""
    from choicerank.service.experiments.live.state import open_live
    from choicerank.service.scoring.release.store import Store
    from choicerank.training.predict import predict as predict_table
    from choicerank.training.tables.writing import check_output, write_table

    check_output(output)
    _refuse_overwriting(file, output)
    release, name = open_live(Store(store), task, model)
    result = predict_table(
        release,
        file,
        name,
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
    file: Annotated[Path, typer.Argument(help="Labelled sets, laid out as in training.")],
    model: Annotated[str | None, typer.Option(help="Such as hnet@3, to measure release 3.")] = None,
    encoding: _Encoding = None,
    separator: _Separator = None,
    decimal: _Decimal = None,
    date_format: _DateFormat = None,
    sheet: _Sheet = None,
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Measure a release's models on a labelled file."""
    from choicerank.service.experiments.live.state import open_live
    from choicerank.service.scoring.release.store import Store
    from choicerank.training.evaluate import evaluate

    release, name = open_live(Store(store), task, model)
    metrics, notes = evaluate(
        release,
        file,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        date_format=date_format,
        sheet=sheet,
    )
    if as_json:
        found = {"task": task, "version": release.version, "metrics": metrics, "notes": notes}
        print(json.dumps(found, indent=2))
    else:
        show_metrics(metrics, name, notes)


def _seen_from(spec: Path, table: Path) -> str:
    relative = os.path.relpath(table.resolve(), spec.parent.resolve())
    return Path(table if table.is_absolute() else relative).as_posix()


def _refuse_overwriting(data: Path, output: Path) -> None:
    if output.resolve() == data.resolve():
        raise InputError("is the input file, which would be lost", "--output")
    if output.resolve().is_relative_to(data.resolve()):
        raise InputError("is inside the input folder, so would be read as part of it", "--output")
