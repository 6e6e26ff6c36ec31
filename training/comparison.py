"""Two releases on the same searches, of which neither trained on any."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.training.dataset.seen import was_trained_on
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.metrics import Outcomes
from choicerank.training.predict import as_displayed
from choicerank.training.report.bootstrap import bootstrap, interval

FEWEST_SEARCHES = 30
_LEVELS_A_FEATURE, _MOST_FEATURES = 4, 4


class Contender(NamedTuple):
    release: Release
    model: str
    data: ChoiceSets  # the searches, as this release reads them

    @property
    def name(self) -> str:
        return f"{self.model}@{self.release.version}"


@dataclass(frozen=True)
class Gap:
    """The first release's figure less the second's, with its 95% interval."""

    first: float
    second: float
    gap: float
    low: float
    high: float


@dataclass(frozen=True)
class Segment:
    name: str
    searches: int
    nll: Gap
    mrr: Gap


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    verdict: Literal["better", "worse", "undecided"]  # the first, by NLL
    uniform_nll: float
    segments: list[Segment]  # the first is all of the searches
    notes: list[str]

    @property
    def sentence(self) -> str:
        nll, verb = self.segments[0].nll, self.verdict
        found = f"{self.first} is {verb} than {self.second}"
        if verb == "undecided":
            found = f"These searches cannot tell {self.first} from {self.second}"
        return f"{found}: its NLL differs by {nll.gap:+.4f} ({nll.low:+.4f} to {nll.high:+.4f})."


def compare(
    first: Contender, second: Contender, people: Array | None, sets: Array | None = None
) -> Comparison:
    """`sets` are those to choose from, by default all. One person's are resampled together."""
    data, notes = first.data, list[str]()
    if not np.array_equal(data.offsets, second.data.offsets):
        raise InputError("the two releases' specs cut this table into different sets")
    booked = data.booked(np.arange(len(data)) if sets is None else sets)
    sets = booked[~(_seen(first, notes) | _seen(second, notes))[booked]]
    if len(sets) < FEWEST_SEARCHES:
        raise InputError(
            f"only {len(sets):,} of {len(booked):,} booked searches are new to both releases, and "
            f"a comparison needs {FEWEST_SEARCHES}"
        )
    if len(sets) < len(booked):
        notes.append(f"Left out {len(booked) - len(sets):,} searches that a release trained on.")
    outcomes = Outcomes.of(data, sets)
    scores = [outcomes.score(each) for each in _predictions(first, second, sets)]
    values = {(at, m): getattr(each, m) for at, each in enumerate(scores) for m in ("nll", "mrr")}

    def segment(name: str, marks: Array) -> Segment:
        clusters = None if people is None else people[sets[marks]]
        part = {key: each[marks] for key, each in values.items()}
        means = bootstrap(part, scores[0].weight[marks], clusters)
        nll, mrr = (
            Gap(float(means[0, m][0]), float(means[1, m][0]), *interval(means[0, m] - means[1, m]))
            for m in ("nll", "mrr")
        )
        return Segment(name, int(marks.sum()), nll, mrr)

    segments = [segment(name, marks) for name, marks in _segments(data, sets)]
    overall = segments[0].nll
    verdict: Literal["better", "worse", "undecided"]
    verdict = "better" if overall.high < 0 else "worse" if overall.low > 0 else "undecided"
    uniform = float(np.average(np.log(outcomes.sizes), weights=scores[0].weight))
    return Comparison(first.name, second.name, verdict, uniform, segments, notes)


def _seen(contender: Contender, notes: list[str]) -> Array:
    """A release of format 1 kept no record of its sets, so all before its making are suspect."""
    release, _, data = contender
    if (seen := was_trained_on(release, data)) is not None:
        return seen
    if data.times is None:
        raise InputError(
            f"release {release.version} kept no record of what it trained on: compare on "
            "--events, or on a table with a date as its time"
        )
    notes.append(f"Only searches after release {release.version} was trained are new to it.")
    made_earlier: Array = (
        data.times <= datetime.fromisoformat(release.manifest.created).timestamp() / 86400
    )
    return made_earlier


def _predictions(first: Contender, second: Contender, sets: Array) -> Iterator[Array]:
    """Both get the same pull of position: the mean of those that they learned."""
    models = [each.release.model(each.model) for each in (first, second)]
    pulls = [np.array(each.entry.position_pull) for each in models if each.entry.position_pull]
    places = np.arange(max(map(len, pulls), default=0))
    pull = np.mean([each.take(places, mode="clip") for each in pulls], 0) if pulls else np.empty(0)
    positions = next(
        (c.data.positions for c in (first, second) if c.data.positions is not None), None
    )
    for model, contender in zip(models, (first, second), strict=True):
        yield as_displayed(model, replace(contender.data, positions=positions), sets, pull)


def _segments(data: ChoiceSets, sets: Array) -> Iterator[tuple[str, Array]]:
    sizes, schema = data.sizes(sets), data.schema
    middle = int(np.median(sizes))
    parts = {f"up to {middle} offers": sizes <= middle, f"over {middle} offers": sizes > middle}
    categories = [each for each in schema.context if each.kind == "categorical"]
    for feature in sorted(categories, key=lambda each: len(each.levels))[:_MOST_FEATURES]:
        codes = data.context_columns[schema.column(feature.name) - len(data.alternative_columns)]
        for code, level in enumerate(feature.levels[:_LEVELS_A_FEATURE], start=1):
            parts[f"{feature.name} = {level or '(missing)'}"] = codes[sets] == code
    yield "all", np.ones(len(sets), bool)
    yield from (each for each in parts.items() if FEWEST_SEARCHES <= each[1].sum() < len(sets))
