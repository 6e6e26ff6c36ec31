"""Commands that change what is served, and that read what came of it."""

import math
import re
import shutil
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from choicerank.cli.options import DEFAULT_STORE, JsonOption, StoreOption
from choicerank.service.scoring.errors import InputError, NotFoundError
from choicerank.service.scoring.release.store import DEMO_STORE, Store

if TYPE_CHECKING:
    from choicerank.service.experiments.live.state import Live

app = typer.Typer()
experiment = typer.Typer(help="A/B-test models on live traffic.", no_args_is_help=True)
events = typer.Typer(help="Use the log of rankings and feedback.", no_args_is_help=True)
app.add_typer(experiment, name="experiment")
app.add_typer(events, name="events")


class Metric(StrEnum):
    conversion = "conversion"
    value = "value"


Task = Annotated[str, typer.Argument(help="The ranking problem, such as itinerary.")]
Name = Annotated[str | None, typer.Argument(help="The experiment; by default the latest.")]
Arms = Annotated[
    list[str],
    typer.Option("--arm", help="MODEL=WEIGHT, once for each arm: mnl=80, hnet@3=20, listed=5."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Even if it needs fields that callers may not be sending.")
]
Events = Annotated[
    str,
    typer.Option(envvar="CHOICERANK_EVENTS", help="The server's SQLite file or PostgreSQL URL."),
]
WINDOW_HELP = "How long after a user's first ranking a booking counts: 30m, 12h, 7d."


@app.command()
def models(
    task: Annotated[str | None, typer.Argument(help="By default, every task.")] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List the releases and their models, and which are being served."""
    from choicerank.cli.experiment_tables import print_catalogue, print_json
    from choicerank.service.experiments.live.listing import catalogue

    entries = catalogue(Store(store), task)
    (print_json if as_json else print_catalogue)(entries)


@app.command()
def promote(
    task: Task,
    target: Annotated[
        str | None, typer.Argument(help="3, hnet or hnet@3; by default the newest release.")
    ] = None,
    force: Force = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Make a release or a model the default. Running servers follow without a restart."""
    from choicerank.service.experiments.live import changes

    _say(store, task, changes.promote(Store(store), task, target, force=force))


@app.command()
def rollback(task: Task, store: StoreOption = DEFAULT_STORE) -> None:
    """Undo the last promotion."""
    from choicerank.service.experiments.live import changes

    _say(store, task, changes.rollback(Store(store), task))


@app.command()
def shadow(
    task: Task,
    models: Annotated[
        list[str] | None, typer.Argument(help="Such as pcmc hnet@3. None turns shadows off.")
    ] = None,
    share: Annotated[float, typer.Option(help="The share of requests that they score.")] = 0.1,
    force: Force = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Have more models score live requests, for the metrics alone."""
    from choicerank.service.experiments.live import changes

    _say(store, task, changes.shadow(Store(store), task, models or [], share, force=force))


@app.command()
def copy_demo(store: StoreOption = DEFAULT_STORE) -> None:
    """Copy the read-only demo releases into a store, to promote and experiment there."""
    demo, own = Store(DEMO_STORE), Store(store)
    for task in demo.tasks():
        if own.versions(task):
            typer.echo(f"{task}: left alone, as {store} has it already")
            continue
        for version in demo.versions(task):
            with own.draft() as draft:
                for file in demo.folder(task, version).iterdir():
                    shutil.copyfile(file, draft / file.name)
                typer.echo(f"{task}: copied to {store} as release {own.publish(draft, task)}")


@experiment.command()
def start(
    task: Task,
    name: Annotated[str, typer.Argument(help="A name that this task has not used before.")],
    arms: Arms,
    window: Annotated[str, typer.Option(help=WINDOW_HELP)] = "7d",
    force: Force = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Split users between arms. The first is the control; `listed` keeps the caller's order."""
    from choicerank.service.experiments.live import changes

    weights, seconds = _weights(arms), _seconds(window)
    _say(store, task, changes.start(Store(store), task, name, weights, window=seconds, force=force))


@experiment.command()
def ramp(task: Task, arms: Arms, name: Name = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Change the weights. Nobody leaves an arm that grows."""
    from choicerank.service.experiments.live import changes

    _say(store, task, changes.ramp(Store(store), task, _weights(arms), name))


@experiment.command()
def stop(task: Task, name: Name = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Send every user back to the default model. The report stays available."""
    from choicerank.service.experiments.live import changes

    _say(store, task, changes.stop(Store(store), task, name))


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
    from choicerank.cli.experiment_tables import print_json, print_report
    from choicerank.service.experiments.analysis import report
    from choicerank.service.experiments.analysis.experiment import analyse
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.live.state import read_live

    if html and html.suffix.lower() not in (".html", ".htm"):
        raise InputError("must end in .html, so that no other file is overwritten", "--html")
    known = {each.name: each for each in read_live(Store(store), task).experiments}
    name = name or next(reversed(known), None)
    if name not in known:
        had = f"no experiment {name!r}, only {', '.join(known)}" if known else "no experiment"
        raise NotFoundError(f"{task} has had {had}")
    seconds = _seconds(window) if window else None
    with closing(Database.existing(events)) as database:
        result = analyse(database, task, known[name], metric=metric.value, window=seconds)
    if html:
        html.write_text(report.html(result), encoding="utf-8")
    (print_json if as_json else print_report)(result)


@events.command()
def export(
    task: Task,
    events: Events,
    output: Annotated[Path, typer.Option(help="A new folder for the table and its spec.")],
    release: Annotated[
        int | None, typer.Option(help="Whose fields to export.", show_default="the live one")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write the booked searches as a table and spec to train on."""
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.events.export import SPEC_FILE, export
    from choicerank.service.experiments.live.state import read_live
    from choicerank.service.scoring.release.loader import Release

    version = release or read_live(Store(store), task).default.version
    with closing(Database.existing(events)) as database:
        counts = export(database, Release(Store(store).folder(task, version)), output)
    typer.echo(f"Wrote {counts.pop('searches'):,} booked searches to {output}.")
    for what, count in counts.items():
        typer.echo(f"Left out, {what}: {count:,}.")
    typer.echo(f"Next: choicerank train {output / SPEC_FILE}")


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


def _say(store: Path, task: str, live: "Live") -> None:
    from choicerank.service.experiments.live.listing import summary

    typer.echo("\n".join(summary(Store(store), task, live)))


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


def _seconds(window: str) -> float:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,5})([smhd])", window)):
        raise InputError(f"expected a duration such as 30m, 12h or 7d, not {window!r}", "window")
    return int(match[1]) * {"s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}[match[2]]
