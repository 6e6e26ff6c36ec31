"""`train` and `evaluate`."""

import json
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from choicerank.cli.options import DEFAULT_STORE, JsonOption, StoreOption

app = typer.Typer()

_COLUMNS = {"nll": "NLL", "top1": "top-1", "top5": "top-5", "mrr": "MRR"}


@app.command()
def train(
    spec: Annotated[Path, Argument(help="The TOML file that describes the data.")],
    data: Annotated[Path | None, Option(help="A table to use in place of the spec's.")] = None,
    models: Annotated[str | None, Option(help="Such as mnl,pcmc. By default, all.")] = None,
    preset: Annotated[str, Option(help="default, or published for the papers' forms.")] = "default",
    seed: Annotated[int, Option(help="The same seed gives the same release.")] = 0,
    test_share: Annotated[float, Option(help="The share of sets held out for testing.")] = 0.2,
    folds: Annotated[int | None, Option(help="Cross-validate, then fit on all sets.")] = None,
    tune: Annotated[int, Option(help="Trials of Bayesian search for each model.")] = 0,
    latency_budget: Annotated[
        float, Option(help="The default model's cost at most, in costs of a 2 × 64 pcmc.")
    ] = 2.0,
    max_epochs: Annotated[
        int | None, Option(min=1, help="Stop by this epoch at the latest.")
    ] = None,
    device: Annotated[str, Option(help="Where the networks train, such as cuda.")] = "cpu",
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Fit the models and publish them as a release."""
    import choicerank
    from training.run import REPORT_FILE

    # Unwinding ends the worker processes, which the default action would leave running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    result = choicerank.train(
        spec,
        data=data,
        store=store,
        models=models,
        preset=preset,
        seed=seed,
        test_share=test_share,
        folds=folds,
        tune=tune,
        latency_budget=latency_budget,
        max_epochs=max_epochs,
        device=device,
    )
    if result is None:
        return
    if as_json:
        print(json.dumps(asdict(result), indent=2, default=str))
        return
    _show(result.metrics, result.default_model, result.notes)
    if result.optional:
        print(f"Optional in a request: {', '.join(result.optional)}.")
    print(f"Published {result.task} release {result.version}.")
    print(f"Its report: {result.folder / REPORT_FILE}")
    if result.version > 1:
        print(f"To serve it: choicerank promote {result.task} {result.version}")


@app.command()
def evaluate(
    task: Annotated[str, Argument(help="The task whose live release is measured.")],
    file: Annotated[Path, Argument(help="Labelled sets, laid out as in training.")],
    model: Annotated[str | None, Option(help="Such as hnet@3, to measure release 3.")] = None,
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Measure a release's models on a labelled file."""
    from service.experiments.live import open_live
    from service.scoring.store import Store
    from training.evaluate import evaluate

    release, name = open_live(Store(store), task, model)
    metrics, notes = evaluate(release, file)
    if as_json:
        found = {"task": task, "version": release.version, "metrics": metrics, "notes": notes}
        print(json.dumps(found, indent=2))
    else:
        _show(metrics, name, notes)


def _show(metrics: dict[str, dict[str, float]], default: str, notes: list[str]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        "model", *(Column(title, justify="right") for title in _COLUMNS.values()), box=box.SIMPLE
    )
    for name, found in metrics.items():
        figures = [f"{found[key]:.4f}" if key in found else "-" for key in _COLUMNS]
        table.add_row(f"{name} (default)" if name == default else name, *figures)
    Console().print(table)
    for note in notes:
        print(note)
