"""`experiment` and `traffic`."""

import math
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from choicerank.cli.options import (
    DEFAULT_STORE,
    Events,
    Force,
    JsonOption,
    StoreOption,
    Task,
    seconds_of,
)
from choicerank.cli.releases import say_what_serves
from choicerank.service.scoring.errors import InputError, NotFoundError
from choicerank.service.scoring.release.store import open_store

app = typer.Typer()
experiment = typer.Typer(help="Test models and policies on live traffic.", no_args_is_help=True)
app.add_typer(experiment, name="experiment")


class Metric(StrEnum):
    conversion = "conversion"
    value = "value"


Name = Annotated[str | None, typer.Argument(help="The experiment; by default the latest.")]
_ARM = typer.Option("--arm", help="MODEL=WEIGHT for each arm: mnl=80, hnet@3+margin=20, listed=5.")
Arms = Annotated[list[str], _ARM]
WINDOW_HELP = "How long after a user's first ranking a booking counts: 30m, 12h, 7d."


@experiment.command()
def start(
    task: Task,
    name: Annotated[str, typer.Argument(help="A name that this task has not used before.")],
    arms: Annotated[list[str] | None, _ARM] = None,
    interleave: Annotated[
        tuple[str, str] | None,
        typer.Option(help="Two models to mix on one page, in place of arms."),
    ] = None,
    window: Annotated[str, typer.Option(help=WINDOW_HELP)] = "7d",
    force: Force = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Split users between arms. The first is the control; `listed` keeps the caller's order."""
    from choicerank.service.experiments.live import changes

    if bool(arms) == bool(interleave):
        raise InputError("give --arm for each arm, or else --interleave with two models")
    weights = _weights(arms or [f"{each}=1" for each in interleave or ()])
    live = changes.start(
        open_store(store),
        task,
        name,
        weights,
        window=seconds_of(window),
        interleaved=bool(interleave),
        force=force,
    )
    say_what_serves(store, task, live)


@experiment.command()
def ramp(task: Task, arms: Arms, name: Name = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Change the weights. Nobody leaves an arm that grows."""
    from choicerank.service.experiments.live import changes

    say_what_serves(store, task, changes.ramp(open_store(store), task, _weights(arms), name))


@experiment.command()
def stop(task: Task, name: Name = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Send every user back to the default model. The report stays available."""
    from choicerank.service.experiments.live import changes

    say_what_serves(store, task, changes.stop(open_store(store), task, name))


@experiment.command()
def report(
    task: Task,
    events: Events,
    name: Name = None,
    metric: Annotated[Metric, typer.Option(help="What the verdict is on.")] = Metric.conversion,
    window: Annotated[str | None, typer.Option(help=WINDOW_HELP, show_default="as started")] = None,
    html: Annotated[Path | None, typer.Option(help="Also write the report to this page.")] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Say which arm books more. It may be read as often as you like."""
    from choicerank.cli.output import print_json, print_report
    from choicerank.service.experiments.analysis import report
    from choicerank.service.experiments.analysis.experiment import analyse
    from choicerank.service.experiments.analysis.interleaving import analyse_interleaved
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.live.state import read_live

    if html and html.suffix.lower() not in (".html", ".htm"):
        raise InputError("must end in .html, so that no other file is overwritten", "--html")
    known = {each.name: each for each in read_live(open_store(store), task).experiments}
    name = name or next(reversed(known), None)
    if name not in known:
        had = f"no experiment {name!r}, only {', '.join(known)}" if known else "no experiment"
        raise NotFoundError(f"{task} has had {had}")
    seconds = seconds_of(window) if window else None
    with closing(Database.existing(events)) as database:
        result = (
            analyse_interleaved(database, task, known[name], window=seconds)
            if known[name].interleaved
            else analyse(database, task, known[name], metric=metric.value, window=seconds)
        )
    if html:
        html.write_text(report.html(result), encoding="utf-8")
    (print_json if as_json else print_report)(result)


@app.command()
def traffic(
    url: Annotated[str, typer.Argument(help="Your own server, such as http://127.0.0.1:8000.")],
    task: Annotated[str | None, typer.Option(help="By default, every task.")] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to run.")] = 120,
    rate: Annotated[float, typer.Option(min=0.1, max=500, help="Searches a second.")] = 20,
    users: Annotated[int, typer.Option(min=1, help="How many come and come back.")] = 5000,
    seed: int = 0,
    api_key: Annotated[str | None, typer.Option(envvar="CHOICERANK_API_KEY")] = None,
) -> None:
    """Send simulated searches and bookings to a server. They enter its metrics and event log."""
    from choicerank.traffic import replay

    if math.isnan(seconds + rate):
        raise InputError("--seconds and --rate must be numbers")
    typer.echo(f"Sending up to {rate:g} simulated searches a second for {seconds:g} s.")
    counts = replay(url, task, seconds=seconds, rate=rate, users=users, seed=seed, api_key=api_key)
    for what, count in sorted(counts.items()):
        typer.echo(f"{count:>8,}  {what}")


def _weights(arms: list[str]) -> dict[str, float]:
    weights = {}
    for arm in arms:
        name, _, weight = arm.partition("=")
        if name in weights:
            raise InputError(f"{name} is given twice; for an A/A test use mnl and mnl@1", "arm")
        try:
            weights[name] = float(weight)
        except ValueError:
            raise InputError(f"expected MODEL=WEIGHT such as hnet=20, not {arm!r}", "arm") from None
    return weights
