"""The command line. A command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from choicerank.cli import (
    events,
    experiments,
    policies,
    releases,
    serving,
    simulation,
    tables,
    training,
)
from choicerank.service.scoring.errors import ChoiceRankError

app = typer.Typer(
    help="Rank flights and hotels by their probability of being chosen.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (tables, training, serving, releases, policies, experiments, events, simulation):
    app.add_typer(commands.app)


def main() -> None:
    try:
        app()
    except (ChoiceRankError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: this command needs {error.name}: install choicerank with [train]")
