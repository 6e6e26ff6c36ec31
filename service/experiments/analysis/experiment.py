"""From an experiment's events to its report."""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from choicerank.service.experiments.analysis import statistics
from choicerank.service.experiments.analysis.statistics import Lift, Tally, Users
from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.records import Booking, Ranking, Ticket, by_request
from choicerank.service.experiments.live.assignment import Experiment
from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.service.scoring.engine.runtime import Array

Metric = Literal["conversion", "value"]


class ArmReport(Struct, kw_only=True):
    name: str
    model: str | None
    version: int
    # Of the users first assigned to the arm.
    users: int
    converted: int
    conversion: float | None
    value_per_user: float | None
    conversion_lift: Lift | None
    value_lift: Lift | None
    # Of the rankings that the arm made.
    rankings: int
    latency_p50_ms: float | None = None
    latency_p99_ms: float | None = None
    mrr: float | None = None
    nll: float | None = None
    top_predicted: float | None = None
    top_chosen: float | None = None
    calibration_error: float | None = None


class StageReport(Struct):
    started: float
    shares: list[float]
    users: list[int]
    converted: list[int]


class Counts(Struct):
    bookings: int = 0
    never_shown: int = 0  # left out
    after_window: int = 0  # left out
    after_ramp: int = 0  # left out
    without_ranking: int = 0  # counted, on the word of the signed request id
    open_windows: int = 0  # users who may yet book
    moved_users: int = 0  # by a ramp
    capped_users: int = 0  # whose value was above the cap


class Report(Struct, kw_only=True):
    task: str
    experiment: str
    stopped: float | None
    made: float
    metric: Metric
    window_seconds: float
    value_cap: float | None
    verdict: Literal["winner", "undecided", "invalid"]
    winner: str | None
    settled: bool  # the users who have had a whole window name the same winner on their own
    sample_ratio_p: float
    events_expired: bool  # retention has deleted some of the experiment's events
    arms: list[ArmReport]
    stages: list[StageReport]
    counts: Counts


def analyse(
    database: Database,
    task: str,
    experiment: Experiment,
    *,
    metric: Metric = "conversion",
    window: float | None = None,
) -> Report:
    now, window = time.time(), window or experiment.window
    shape = len(experiment.stages), len(experiment.arms)
    join = _Join(database.bookings(experiment.id))
    visits = np.fromiter(join.visits(database.rankings(experiment.id)), statistics.VISIT)
    users = statistics.attribute(visits, np.array(join.purchases, statistics.PURCHASE), window)
    closed = (users.first["at"] + window <= now) & ~users.cut_short

    counts = join.counts
    counts.bookings = int(users.bookings.sum())
    counts.after_window = int(users.late.sum())
    counts.after_ramp = len(join.purchases) - counts.bookings - counts.after_window
    counts.open_windows = int((~closed & ~users.cut_short).sum())
    first_arm = users.first["arm"][np.searchsorted(users.first["user"], visits["user"])]
    counts.moved_users = len(np.unique(visits["user"][visits["arm"] != first_arm]))

    if (cap := statistics.value_cap(users.value)) is not None:
        counts.capped_users = int((users.value > cap).sum())
        users = users._replace(value=np.minimum(users.value, cap))

    tallies = _tallies(users, shape)
    lifts = {name: [None, *statistics.lifts(each)] for name, each in tallies.items()}
    conversion = tallies["conversion"]
    shares = np.array([[each.share(arm) for arm in range(shape[1])] for each in experiment.stages])
    ratio_p = statistics.sample_ratio_p(conversion.users, shares)
    valid = ratio_p >= statistics.RATIO_ALARM
    best = statistics.winner(lifts[metric][1:]) if valid else None
    of_closed = _tallies(Users(*(each[closed] for each in users)), shape)[metric]

    def arm_report(index: int) -> ArmReport:
        arm, size = experiment.arms[index], int(conversion.users[:, index].sum())
        converted = int(conversion.total[:, index].sum())
        return ArmReport(
            name=arm.name,
            model=arm.model,
            version=arm.version,
            users=size,
            converted=converted,
            conversion=converted / size if size else None,
            value_per_user=float(tallies["value"].total[:, index].sum()) / size if size else None,
            conversion_lift=lifts["conversion"][index],
            value_lift=lifts["value"][index],
            rankings=len(join.seconds[index]),
            **_latency(np.asarray(join.seconds[index])),
            **_accuracy(np.array(join.choices[index])),
        )

    return Report(
        task=task,
        experiment=experiment.name,
        stopped=experiment.stopped,
        made=now,
        metric=metric,
        window_seconds=window,
        value_cap=cap,
        verdict="invalid" if not valid else "undecided" if best is None else "winner",
        winner=None if best is None else experiment.arms[best].name,
        settled=best is not None and best == statistics.winner(statistics.lifts(of_closed)),
        sample_ratio_p=ratio_p,
        events_expired=database.pruned_until() > experiment.stages[0].started,
        arms=[arm_report(index) for index in range(shape[1])],
        stages=[
            StageReport(stage.started, share.tolist(), size.tolist(), total.astype(int).tolist())
            for stage, share, size, total in zip(
                experiment.stages, shares, conversion.users, conversion.total, strict=True
            )
        ],
        counts=counts,
    )


class _Join:
    """Matches feedback to rankings in one pass, holding a few bytes for each ranking."""

    def __init__(self, bookings: Iterable[Booking]) -> None:
        self.counts = Counts()
        self.purchases: list[tuple[int, float, int, float]] = []
        self.seconds: dict[int, array[float]] = defaultdict(lambda: array("f"))
        # For each arm: the chosen offer's rank and probability, and the top offer's probability.
        self.choices: dict[int, list[tuple[int, float, float]]] = defaultdict(list)
        self._unmatched = by_request(bookings)

    def visits(self, rankings: Iterable[Ranking]) -> Iterator[tuple[int, float, int, int]]:
        for ranking in rankings:
            self.seconds[ranking.ticket.placement.arm].append(ranking.seconds)
            for booking in self._unmatched.pop(ranking.request_id, ()):
                self._match(booking, ranking)
            yield _visit(ranking.ticket)
        for bookings in self._unmatched.values():
            for booking in bookings:
                shown = booking.shown_ids
                if self._count(booking, shown is None or booking.chosen_id in shown):
                    self.counts.without_ranking += 1
            yield _visit(bookings[0].ticket)

    def _match(self, booking: Booking, ranking: Ranking) -> None:
        shown, probabilities = ranking.shown(booking.shown_ids)
        if self._count(booking, booking.chosen_id in shown):
            probabilities = np.maximum(probabilities, PROBABILITY_FLOOR)
            probabilities /= probabilities.sum()
            at = shown.index(booking.chosen_id)
            choice = at + 1, probabilities[at], probabilities[0]
            self.choices[ranking.ticket.placement.arm].append(choice)

    def _count(self, booking: Booking, was_shown: bool) -> bool:
        if was_shown:
            user, _, stage, _ = _visit(booking.ticket)
            self.purchases.append((user, booking.at, stage, booking.value or 0.0))
        else:
            self.counts.never_shown += 1
        return was_shown


def _visit(ticket: Ticket) -> tuple[int, float, int, int]:
    return int.from_bytes(ticket.user), ticket.at, ticket.placement.stage, ticket.placement.arm


def _tallies(users: Users, shape: tuple[int, int]) -> dict[str, Tally]:
    return {
        "conversion": statistics.tally(users.first, (users.bookings > 0).astype(float), shape),
        "value": statistics.tally(users.first, users.value, shape),
    }


def _latency(seconds: Array) -> dict[str, float]:
    if not len(seconds):
        return {}
    median, slow = (1000 * np.quantile(seconds, [0.5, 0.99])).tolist()
    return {"latency_p50_ms": median, "latency_p99_ms": slow}


def _accuracy(choices: Array) -> dict[str, float]:
    if not len(choices):
        return {}
    rank, chosen, top = choices.T
    gaps = np.bincount(np.minimum(10 * top, 9).astype(int), (rank == 1) - top)
    return {
        "mrr": float(np.mean(1 / rank)),
        "nll": float(-np.mean(np.log(chosen))),
        "top_predicted": float(top.mean()),
        "top_chosen": float(np.mean(rank == 1)),
        "calibration_error": float(np.abs(gaps).sum() / len(rank)),
    }
