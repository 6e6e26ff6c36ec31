"""Commands that use the event log: `events`, `users` and `health`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from choicerank.cli.options import (
    DEFAULT_STORE,
    BookingWindow,
    Events,
    JsonOption,
    SpecFile,
    StoreOption,
    Task,
    seconds_of,
)
from choicerank.service.scoring.release.store import open_store

if TYPE_CHECKING:
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.events.request_ids import Signer

app = typer.Typer()
log = typer.Typer(help="Use the log of rankings and feedback.", no_args_is_help=True)
users = typer.Typer(help="Manage what the service remembers of people.", no_args_is_help=True)
app.add_typer(log, name="events")
app.add_typer(users, name="users")

Secret = Annotated[
    str | None, typer.Option(envvar="CHOICERANK_SECRET", help="The server's, if it was given one.")
]


@log.command()
def export(
    task: Task,
    events: Events,
    output: Annotated[Path, typer.Option(help="A new folder for the table and its spec.")],
    release: Annotated[
        int | None, typer.Option(help="Whose fields to export.", show_default="the live one")
    ] = None,
    window: BookingWindow = "7d",
    unbooked_rate: Annotated[
        float, typer.Option(min=0.0001, max=1, help="The share of unbooked searches to keep.")
    ] = 1.0,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write the logged searches as a table and spec to train on."""
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.events.export import SPEC_FILE, export
    from choicerank.service.experiments.live.state import read_live
    from choicerank.service.scoring.release.loader import Release

    opened = open_store(store)
    fields = Release(opened.folder(task, release or read_live(opened, task).default.version))
    with closing(Database.existing(events)) as database:
        counts = export(
            database, fields, output, window=seconds_of(window), unbooked_rate=unbooked_rate
        )
    booked, unbooked = counts.pop("booked", 0), counts.pop("unbooked", 0)
    typer.echo(f"Wrote {booked:,} booked searches and {unbooked:,} others to {output}.")
    for what, count in counts.items():
        typer.echo(f"Left out, {what}: {count:,}.")
    typer.echo(f"Next: choicerank train {output / SPEC_FILE}")


@app.command()
def health(
    task: Task,
    events: Events,
    since: Annotated[str, typer.Option(help="How far back to look: 30m, 12h, 7d.")] = "7d",
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare recent traffic with the training data. Exits with 1 if something is wrong."""
    from choicerank.cli.output import print_health, print_json
    from choicerank.service.experiments.analysis.health import check_health
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.live.state import open_live

    release, _ = open_live(open_store(store), task)
    with closing(Database.existing(events)) as database:
        found = check_health(database, release, seconds_of(since, "since"))
    (print_json if as_json else print_health)(found)
    raise typer.Exit(1 if found.findings else 0)


@users.command("import")
def import_users(
    spec: SpecFile, events: Events, secret: Secret = None, store: StoreOption = DEFAULT_STORE
) -> None:
    """Have the service remember the bookings in a spec's data. A second run adds nothing twice."""
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.experiments.events.memory import import_bookings
    from choicerank.training.dataset.past import past_bookings
    from choicerank.training.spec import load_spec

    loaded = load_spec(spec)
    with closing(Database(events)) as database:
        count = import_bookings(database, past_bookings(loaded, _signer(database, secret)))
    typer.echo(f"The service now remembers {count:,} more bookings for {loaded.task}.")


@users.command()
def forget(
    user: Annotated[str, typer.Argument(help="As it is sent in X-User-Id.")],
    events: Events,
    secret: Secret = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Erase a person from the log and from the service's memory, for every task."""
    from choicerank.service.experiments.events import memory
    from choicerank.service.experiments.events.database import Database
    from choicerank.service.scoring.errors import InputError

    if not user.strip():
        raise InputError("must not be empty", "user")
    with closing(Database.existing(events)) as database:
        erased = memory.forget(database, _signer(database, secret).hash_user(user.encode()))
    typer.echo(f"Erased {', '.join(f'{count:,} {what}' for what, count in erased.items())}.")
    if not any(erased.values()):
        typer.echo("If the server runs with --secret, give the same one here.")


def _signer(database: "Database", secret: str | None) -> "Signer":
    from choicerank.service.experiments.events.request_ids import Signer

    stored = database.prepare()
    return Signer.of_password(secret) if secret else Signer(stored)
