"""Whether recent traffic is like the training data, and the model as good as it expects to be.

A fresh fault would drown in a long period, so the latest searches are also looked at alone.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from choicerank.service.experiments.analysis.drift import Finding, feature_findings
from choicerank.service.experiments.events.database import Batch, Database
from choicerank.service.experiments.events.records import Booking, Ranking, by_request
from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.requests.profile import Binner
from choicerank.service.scoring.sources.registry import reader_for

LATEST_SEARCHES = 1500
_SAMPLED_SEARCHES = 10_000
_LATEST_BOOKINGS = 1000
_SURE = 3.5  # standard errors
_WORSE_NLL, _WORSE_TOP = 0.1, 0.05
_REFUSED_SHARE = 0.02
_FEWEST_EXPECTED = 12  # bookings, before their absence says anything


class Verdict(NamedTuple):
    """What a model made of one booking, with the pull of position."""

    nll: float
    expected_nll: float  # were the model right
    top_chosen: float
    top_predicted: float


class Health(Struct, kw_only=True):
    task: str
    version: int
    searches: int
    bookings: int
    nll: float | None = None
    expected_nll: float | None = None
    top_chosen: float | None = None
    top_predicted: float | None = None
    findings: list[dict[str, str | None]]


def judge(ranking: Ranking, booking: Booking, release: Release) -> Verdict | None:
    """None for an offer that was never shown, or a ranking that this release did not make."""
    entry = (
        release.manifest.models.get(ranking.model) if ranking.version == release.version else None
    )
    shown, shares = ranking.shown(booking.shown_ids)
    if entry is None or booking.chosen_id not in shown:
        return None
    pull = np.array(entry.position_pull or (0.0,)).take(np.arange(len(shown)), mode="clip")
    weights = np.maximum(shares, PROBABILITY_FLOOR) * np.exp(pull)
    p, at = weights / weights.sum(), shown.index(booking.chosen_id)
    return Verdict(float(-np.log(p[at])), float(-p @ np.log(p)), float(at == 0), float(p[0]))


def check_health(database: Database, release: Release, seconds: float) -> Health:
    since = time.time() - seconds
    traffic = _Traffic(
        database.batches(release.task, since), database.bookings(since=since), release
    )
    ranked_at, verdicts = np.sort(traffic.ranked_at), np.array(traffic.verdicts).reshape(-1, 4)
    latest_start = ranked_at[-LATEST_SEARCHES] if len(ranked_at) > LATEST_SEARCHES else since
    findings = [
        *_refusals(database, release.task, latest_start, min(len(ranked_at), LATEST_SEARCHES)),
        *_drift(release, traffic.latest_requests()),
        *_drift(release, traffic.sample),
        *_accuracy(verdicts[-_LATEST_BOOKINGS:]),
        *_accuracy(verdicts),
        *_feedback(np.array(traffic.booked_at), len(ranked_at), latest_start),
    ]
    first_of_each = {finding[:2]: finding for finding in reversed(findings)}
    return Health(
        task=release.task,
        version=release.version,
        searches=len(ranked_at),
        bookings=len(traffic.booked_at),
        **(Verdict(*verdicts.mean(0).tolist())._asdict() if len(verdicts) else {}),
        findings=[each._asdict() for each in findings if first_of_each[each[:2]] is each],
    )


class _Traffic:
    """One pass over the log, which keeps an even sample of the requests, and the latest."""

    def __init__(
        self, batches: Iterable[Batch], bookings: Iterable[Booking], release: Release
    ) -> None:
        self.ranked_at: list[float] = []
        self.booked_at: list[float] = []
        self.verdicts: list[Verdict] = []
        self.sample: list[bytes] = []
        self._latest = deque[Batch]()
        booked, every, held = by_request(bookings), 1, 0
        for batch in batches:
            places = range(-len(self.ranked_at) % every, len(batch.rankings), every)
            self.sample += [batch.requests[at] for at in places]
            if len(self.sample) > _SAMPLED_SEARCHES:
                self.sample, every = self.sample[::2], 2 * every
            for ranking in batch.rankings:
                self.ranked_at.append(ranking.ticket.at)
                for booking in booked.get(ranking.request_id, ()):
                    self.booked_at.append(booking.at)
                    self.verdicts += filter(None, [judge(ranking, booking, release)])
            self._latest.append(batch)
            held += len(batch.rankings)
            while held - len(self._latest[0].rankings) >= LATEST_SEARCHES:
                held -= len(self._latest.popleft().rankings)

    def latest_requests(self) -> list[bytes]:
        return [each for batch in self._latest for each in batch.requests][-LATEST_SEARCHES:]


def _drift(release: Release, requests: Sequence[bytes]) -> Iterator[Finding]:
    reader, binner = reader_for(release, max_alternatives=2**31), Binner(release.schema)
    counts, searches = binner.empty(), 0
    for request in requests:
        with suppress(InputError):  # it was made for another release
            binner.add(counts, matrix := reader.read(request).matrix)
            searches += bool(len(matrix))
    return feature_findings(binner.features, counts, searches, release.manifest.profile)


def _refusals(database: Database, task: str, since: float, answered: int) -> Iterator[Finding]:
    counts = database.refusals(task, since)
    for feature, count in counts.items():
        if count >= 10 and (share := count / (answered + counts.total())) > _REFUSED_SHARE:
            message = f"{share:.0%} of requests are refused, as {feature} is missing or wrong."
            yield Finding("refused", feature, message)


def _accuracy(verdicts: Array) -> Iterator[Finding]:
    def exceeds(gaps: Array, least: float) -> bool:
        return len(gaps) >= 30 and gaps.mean() > least + _SURE * gaps.std() / len(gaps) ** 0.5

    nll, expected, chosen, predicted = verdicts.T
    if exceeds(nll - expected * (1 + _WORSE_NLL), 0):
        figures = f"their NLL is {nll.mean():.2f}, where it expects {expected.mean():.2f}"
        yield Finding("nll", None, f"Bookings surprise the model: {figures}.")
    if exceeds(predicted - chosen, _WORSE_TOP):
        figures = f"{chosen.mean():.0%} of bookings, where the model expects {predicted.mean():.0%}"
        yield Finding("calibration", None, f"The top offer gets {figures}.")


def _feedback(booked_at: Array, searches: int, latest_start: float) -> Iterator[Finding]:
    if searches <= LATEST_SEARCHES:
        return
    lately = int((booked_at >= latest_start).sum())
    expected = (len(booked_at) - lately) * LATEST_SEARCHES / max(searches - LATEST_SEARCHES, 500)
    if not len(booked_at):
        yield Finding("feedback", None, f"No feedback has come for {searches:,} searches.")
    elif expected >= _FEWEST_EXPECTED and lately < expected / 5:
        figures = f"{lately} bookings during the last {LATEST_SEARCHES:,} searches"
        yield Finding(
            "feedback", None, f"Feedback has dried up: {figures}, not about {expected:.0f}."
        )
