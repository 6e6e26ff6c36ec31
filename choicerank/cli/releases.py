"""Commands that list releases and change which one serves."""

import shutil
from typing import TYPE_CHECKING, Annotated

import typer

from choicerank.cli.options import DEFAULT_STORE, Force, JsonOption, StoreOption, Task
from choicerank.service.scoring.release.store import DEMO_STORE, Store, open_store

if TYPE_CHECKING:
    from choicerank.service.experiments.live.state import Live

app = typer.Typer()


@app.command()
def models(
    task: Annotated[str | None, typer.Argument(help="By default, every task.")] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List the releases and their models, and which are being served."""
    from choicerank.cli.output import print_json, print_models
    from choicerank.service.experiments.live.listing import list_models

    entries = list_models(open_store(store), task)
    (print_json if as_json else print_models)(entries)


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

    say_what_serves(store, task, changes.promote(open_store(store), task, target, force=force))


@app.command()
def rollback(task: Task, store: StoreOption = DEFAULT_STORE) -> None:
    """Undo the last promotion."""
    from choicerank.service.experiments.live import changes

    say_what_serves(store, task, changes.rollback(open_store(store), task))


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

    say_what_serves(
        store, task, changes.shadow(open_store(store), task, models or [], share, force=force)
    )


@app.command()
def copy_demo(store: StoreOption = DEFAULT_STORE) -> None:
    """Copy the read-only demo releases into a store, to promote and experiment there."""
    demo, own = Store(DEMO_STORE), open_store(store)
    for task in demo.tasks():
        if own.versions(task):
            typer.echo(f"{task}: left alone, as {store} has it already")
            continue
        for version in demo.versions(task):
            with own.draft() as draft:
                for file in demo.folder(task, version).iterdir():
                    shutil.copyfile(file, draft / file.name)
                typer.echo(f"{task}: copied to {store} as release {own.publish(draft, task)}")


@app.command()
def prune(
    task: Task,
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest to keep.")] = 5,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Delete old releases that nothing refers to. As many as --keep stay to roll back to."""
    from choicerank.service.experiments.live import changes

    removed = changes.prune(open_store(store), task, keep)
    typer.echo(f"Deleted releases of {task}: {', '.join(map(str, removed)) or 'none'}.")


def say_what_serves(store: str, task: str, live: "Live") -> None:
    from choicerank.service.experiments.live.listing import summary

    typer.echo("\n".join(summary(open_store(store), task, live)))
