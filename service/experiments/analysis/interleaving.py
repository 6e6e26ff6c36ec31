"""Which of two interleaved rankings users prefer.

A user has one vote: their first booking, within the window, of an offer that one arm supplied.
"""

import time
from typing import Literal

import numpy as np
from msgspec import Struct

from choicerank.service.experiments.analysis import statistics
from choicerank.service.experiments.analysis.statistics import Lift
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.records import by_request
from choicerank.service.experiments.live.assignment import Experiment


class Preference(Struct, kw_only=True):
    task: str
    experiment: str
    started: float
    stopped: float | None
    made: float
    window_seconds: float
    verdict: Literal["winner", "undecided"]
    winner: str | None
    arms: list[str]
    users: int
    votes: list[int]
    share: Lift | None  # of the votes, for the second arm


def analyse_interleaved(
    database: Database, task: str, experiment: Experiment, *, window: float | None = None
) -> Preference:
    window, booked = window or experiment.window, by_request(database.bookings(experiment.id))
    first_seen: dict[bytes, float] = {}
    credited = []
    for ranking in database.rankings(experiment.id):
        at, user, _ = ranking.ticket
        first_seen[user] = min(at, first_seen.get(user, at))
        for booking in booked.get(ranking.request_id, ()):
            was_shown = booking.chosen_id in ranking.shown(booking.shown_ids)[0]
            if was_shown and (arm := ranking.credited_arm(booking.chosen_id)) >= 0:
                credited.append((booking.at, user, arm))
    latest_first = sorted(credited, reverse=True)
    votes = {user: arm for at, user, arm in latest_first if at <= first_seen[user] + window}
    wins = np.bincount(np.fromiter(votes.values(), int), minlength=2)
    share, names = statistics.preference(wins), [arm.name for arm in experiment.arms]
    is_decided = share is not None and not share.low <= 0.5 <= (share.high or 1)
    return Preference(
        task=task,
        experiment=experiment.name,
        started=experiment.stages[0].started,
        stopped=experiment.stopped,
        made=time.time(),
        window_seconds=window,
        verdict="winner" if is_decided else "undecided",
        winner=names[wins.argmax()] if is_decided else None,
        arms=names,
        users=len(first_seen),
        votes=wins.tolist(),
        share=share,
    )
