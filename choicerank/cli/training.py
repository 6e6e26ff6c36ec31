"""`train`."""

import json
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from choicerank.cli.metrics_table import show_metrics
from choicerank.cli.options import DEFAULT_STORE, JsonOption, StoreOption

app = typer.Typer()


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
    from choicerank.training.pipeline import REPORT_FILE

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
    show_metrics(result.metrics, result.default_model, result.notes)
    if result.optional:
        print(f"Optional in a request: {', '.join(result.optional)}.")
    print(f"Published {result.task} release {result.version}.")
    print(f"Its report: {result.folder / REPORT_FILE}")
    if result.version > 1:
        print(f"To serve it: choicerank promote {result.task} {result.version}")
