"""`policy`: rules for the page that are stored by name."""

import json
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from choicerank.cli.options import DEFAULT_STORE, JsonOption, StoreOption, Task
from choicerank.cli.releases import say_what_serves
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import open_store

app = typer.Typer()
policy = typer.Typer(help="Store rules for the page, to use by name.", no_args_is_help=True)
app.add_typer(policy, name="policy")

Name = Annotated[str, typer.Argument(help="The policy's name.")]


@policy.command("set")
def set_policy(
    task: Task,
    name: Name,
    file: Annotated[Path, typer.Argument(help='JSON such as {"maximize": "margin"}, or TOML.')],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Store a policy, or replace one. Running servers follow without a restart."""
    from choicerank.service.experiments.live import changes
    from choicerank.service.scoring.decisions.policy import Policy

    try:
        text = file.read_text(encoding="utf-8-sig")
        keys = tomllib.loads(text) if file.suffix == ".toml" else msgspec.json.decode(text)
        rules = msgspec.convert(keys, Policy)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{file} is no policy: {str(error).replace('`', '')}") from None
    say_what_serves(store, task, changes.set_policy(open_store(store), task, name, rules))


@policy.command("list")
def list_policies(
    task: Task, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False
) -> None:
    """Show the stored policies."""
    from choicerank.cli.output import print_json
    from choicerank.service.experiments.live.state import read_live

    live = read_live(open_store(store), task)
    if as_json:
        return print_json({"default": live.default_policy, "policies": live.policies})
    lines = [
        name
        + " (default)" * (name == live.default_policy)
        + ": "
        + json.dumps(msgspec.to_builtins(each))
        for name, each in live.policies.items()
    ]
    return typer.echo("\n".join(lines) or f"{task} has no stored policy.")


@policy.command()
def remove(task: Task, name: Name, store: StoreOption = DEFAULT_STORE) -> None:
    """Delete a policy. An experiment's arm keeps its own copy."""
    from choicerank.service.experiments.live import changes

    say_what_serves(store, task, changes.remove_policy(open_store(store), task, name))


@policy.command()
def default(
    task: Task,
    name: Annotated[str | None, typer.Argument(help="Leave it out to have no default.")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Apply a stored policy to every request that brings none."""
    from choicerank.service.experiments.live import changes

    say_what_serves(store, task, changes.default_policy(open_store(store), task, name))
