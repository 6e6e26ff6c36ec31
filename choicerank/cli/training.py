"""`train` and `retrain`."""

import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from choicerank.cli.options import (
    DEFAULT_STORE,
    BookingWindow,
    Events,
    JsonOption,
    OutcomesFile,
    SpecFile,
    StoreOption,
    seconds_of,
)

app = typer.Typer()

Models = Annotated[str | None, Option(help="Such as mnl,pcmc. By default, all.")]
MaxEpochs = Annotated[int | None, Option(min=1, help="Stop by this epoch at the latest.")]


@app.command()
def train(
    spec: SpecFile,
    data: Annotated[Path | None, Option(help="A table to use in place of the spec's.")] = None,
    outcomes: OutcomesFile = None,
    models: Models = None,
    preset: Annotated[str, Option(help="default, or published for the papers' forms.")] = "default",
    seed: Annotated[int, Option(help="The same seed gives the same release.")] = 0,
    test_share: Annotated[float, Option(help="The share of sets held out for testing.")] = 0.2,
    folds: Annotated[int | None, Option(help="Cross-validate, then fit on all sets.")] = None,
    tune: Annotated[int, Option(help="Trials of Bayesian search for each model.")] = 0,
    latency_budget: Annotated[
        float | None,
        Option(help="A request's cost at most, against a distilled network's.", show_default="1.5"),
    ] = None,
    max_epochs: MaxEpochs = None,
    device: Annotated[str, Option(help="Where the networks train, such as cuda.")] = "cpu",
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Fit the models and publish them as a release."""
    import choicerank
    from choicerank.cli.output import print_json, print_metrics
    from choicerank.training.report.gathering import REPORT_FILE

    _unwind_on_sigterm()
    result = choicerank.train(
        spec,
        data=data,
        outcomes=outcomes,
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
        print_json(result)
        return
    print_metrics(result.metrics, result.default_model, result.notes)
    if result.optional:
        print(f"Optional in a request: {', '.join(result.optional)}.")
    print(f"Published {result.task} release {result.version}.")
    print(f"Its report: {result.folder / REPORT_FILE}")
    if result.version > 1:
        print(f"To serve it: choicerank promote {result.task} {result.version}")


@app.command()
def retrain(
    spec: SpecFile,
    events: Events,
    promote: Annotated[bool, Option("--promote", help="Serve it, if it proves better.")] = False,
    window: BookingWindow = "7d",
    models: Models = None,
    max_epochs: MaxEpochs = None,
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Train on the spec's data and the event log, and compare the result with the live release."""
    from choicerank.cli.output import print_json
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.live.state import open_live
    from choicerank.service.scoring.release.store import open_store
    from choicerank.training import retrain as retraining
    from choicerank.training.options import Options
    from choicerank.training.spec import load_spec
    from choicerank.training.train import one_thread, progress_bar

    _unwind_on_sigterm()
    loaded, opened = load_spec(spec), open_store(store)
    # It is trained as the live release was, and so serves the same models.
    before = open_live(opened, loaded.task)[0].manifest.settings
    kept = {key: before[key] for key in ("preset", "models", "settings") if before.get(key)}
    kept |= {"models": models} if models else {}
    options = Options(**kept, max_epochs=max_epochs)
    with closing(Database.existing(events)) as database, one_thread(), progress_bar(True) as bar:
        result = retraining.retrain(
            loaded, database, opened, options, bar, promote=promote, window=seconds_of(window)
        )
    if as_json:
        return print_json(result)
    done = "Promoted" if result.promoted else "Published, but did not promote,"
    print(
        f"{done} {result.task} release {result.version}." if result.version else "Trained nothing."
    )
    return print(result.reason)


def _unwind_on_sigterm() -> None:
    """Unwinding ends the worker processes, which the default action would leave running."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
