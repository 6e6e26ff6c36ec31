import resource
from contextlib import closing, contextmanager

import numpy as np
from typer.testing import CliRunner

from choicerank.cli import app
from choicerank.service.experiments.analysis.experiment import analyse
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.live.assignment import Arm, Experiment, Placement, next_stage

EXPERIMENT = Experiment(
    id=4_000_000_000,
    name="trial",
    salt="hotel/trial",
    arms=(Arm("mnl", 1, "mnl"), Arm("hnet", 1, "hnet")),
    stages=(next_stage([1, 1], 0), next_stage([1, 1], 0)),
    window=86400,
)


def rank(log, user="ann", arm=0, *, stage=0, top_k=None, body=b"{}", seconds=0.001):
    """Record a ranking whose order is b, 7, a."""
    placement = Placement(EXPERIMENT.id, stage, arm)
    ids, probabilities = ["a", "b", 7], np.array([0.2, 0.5, 0.3])
    known = {"user_id": user.encode(), "placement": placement, "seconds": seconds, "top_k": top_k}
    return log.record(("hotel", "mnl", 1), body, ids, probabilities, **known)


def report_of(target, experiment=EXPERIMENT, **options):
    with closing(Database.existing(target)) as database:
        return analyse(database, "hotel", experiment, **options)


def cli(*arguments):
    """What a command prints. A user's mistake is raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@contextmanager
def no_room_on_disk():
    """Every write to a file fails, as on a full disk, with no need to mount a small one."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
