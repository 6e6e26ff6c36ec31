"""Experiments, and which arm a user belongs to.

A salted hash puts each user in one of 10,000 buckets for good. A stage says which arm owns each
bucket, and a ramp only hands buckets from shrinking arms to growing ones.
"""

import hashlib
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from choicerank.service.scoring.decisions.policy import Policy

BUCKETS = 10_000
LISTED = "listed"


class Arm(Struct, frozen=True, omit_defaults=True):
    name: Annotated[
        str, Meta(pattern=r"^[!-~]+\Z")
    ]  # as typed: `hnet`, `hnet@3+margin` or `listed`
    version: int
    model: str | None  # None leaves the offers in the order that the caller listed them
    policy: Policy | None = None  # as it was when the experiment started
    policy_name: str | None = None


class Stage(Struct, frozen=True):
    started: float
    runs: tuple[tuple[int, int], ...]  # (arm, number of buckets), in order of bucket

    def __post_init__(self) -> None:
        lengths = [length for _, length in self.runs]
        if sum(lengths) != BUCKETS or min(lengths) < 0:
            raise ValueError(f"a stage must share out exactly {BUCKETS} buckets")

    def owners(self) -> list[int]:
        return [arm for arm, length in self.runs for _ in range(length)]

    def share(self, arm: int) -> float:
        return sum(length for owner, length in self.runs if owner == arm) / BUCKETS


class Experiment(Struct, frozen=True, kw_only=True):
    id: Annotated[int, Meta(ge=1, lt=2**32)]  # tells its events from a namesake's in another store
    name: str
    salt: str
    arms: tuple[Arm, ...]  # the first is the control
    stages: tuple[Stage, ...]
    window: float  # seconds from a user's first ranking in which a booking counts
    stopped: float | None = None
    interleaved: bool = False  # every user sees both arms on one page

    def __post_init__(self) -> None:
        owners = {arm for stage in self.stages for arm, _ in stage.runs}
        if not owners or not owners <= set(range(len(self.arms))):
            raise ValueError("an experiment needs a stage, and its stages may name only its arms")
        if self.interleaved and len(self.arms) != 2:
            raise ValueError("interleaving needs two arms")


class Placement(NamedTuple):
    experiment: int
    stage: int
    arm: int


class Assigner:
    """An experiment's current stage, prepared for the request path."""

    def __init__(self, experiment: Experiment) -> None:
        self._salt = experiment.salt
        stage = len(experiment.stages) - 1
        seats = [
            (arm, Placement(experiment.id, stage, index))
            for index, arm in enumerate(experiment.arms)
        ]
        self._seats = [seats[owner] for owner in experiment.stages[stage].owners()]

    def assign(self, user_id: bytes) -> tuple[Arm, Placement]:
        return self._seats[bucket(self._salt, user_id)]


def bucket(salt: str, user_id: bytes) -> int:
    digest = hashlib.sha256(b"%b/%b" % (salt.encode(), user_id)).digest()
    return int.from_bytes(digest[:8]) % BUCKETS


def next_stage(weights: Sequence[float], started: float, before: Stage | None = None) -> Stage:
    """Reach these weights by moving as few buckets as can be."""
    edges = [round(BUCKETS * edge / sum(weights)) for edge in accumulate(weights, initial=0.0)]
    room = [end - start for start, end in pairwise(edges)]
    owners = before.owners() if before else [0] * BUCKETS
    freed = []
    for at, arm in enumerate(owners):
        if room[arm]:
            room[arm] -= 1
        else:
            freed.append(at)
    takers = (arm for arm, count in enumerate(room) for _ in range(count))
    for at, arm in zip(freed, takers, strict=True):
        owners[at] = arm
    return Stage(started, tuple((arm, len(list(run))) for arm, run in groupby(owners)))
