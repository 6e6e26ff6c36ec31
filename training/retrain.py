"""Training again on the original data and the event log, and promoting what proves better."""

from dataclasses import dataclass, replace

import numpy as np

from choicerank.service.experiments.events.database import Database
from choicerank.service.experiments.events.export import LoggedTable
from choicerank.service.experiments.live import changes
from choicerank.service.experiments.live.state import read_live
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store
from choicerank.training.comparison import FEWEST_SEARCHES, Comparison, Contender, compare
from choicerank.training.dataset.choices import Choices, load_choices
from choicerank.training.dataset.joining import joined
from choicerank.training.dataset.logged import logged_sets
from choicerank.training.dataset.split import Folds, Split
from choicerank.training.fit.linear import fit_linear
from choicerank.training.fit.lineup import Progress
from choicerank.training.fit.problem import Problem
from choicerank.training.options import Options
from choicerank.training.pipeline import Run
from choicerank.training.spec import Spec

_TEST_SHARE, _MOST_TEST_SEARCHES = 0.2, 5000  # of the log's booked searches
_FEWEST_KEPT = 500  # booked searches, however fast tastes shift
_SHORTER = 0.7  # each stretch of time that is tried, against the last
_LEAST_SKILL = 0.6  # of the live release's gain over a uniform guess, when it was trained
_TOO_GOOD = 0.5  # of its NLL then


@dataclass(frozen=True)
class Retrained:
    task: str
    version: int | None  # of the new release, if there was enough to train one
    promoted: bool
    reason: str
    comparison: Comparison | None = None


def retrain(
    spec: Spec,
    database: Database,
    store: Store,
    options: Options,
    progress: Progress,
    *,
    promote: bool,
    window: float,
) -> Retrained:
    pin = read_live(store, spec.task).default
    live = Release(store.folder(spec.task, pin.version), runtime="onnx")
    progress("reading", 0)
    log = LoggedTable(database, live, window, spec=spec)
    joint = joined(spec, load_choices(spec) if spec.data.path else None, log)
    split = joint and _split(*joint)
    if not (joint and split):
        reason = f"The log needs {FEWEST_SEARCHES / _TEST_SHARE:.0f} booked searches to judge by."
        return Retrained(spec.task, None, False, reason)
    choices, _ = joint
    split = split._replace(train=_worth_keeping(choices, split.train, options))
    result = Run(spec, choices, options, store, progress).publish(split)

    candidate = Release(result.folder, runtime="onnx")
    (ours, theirs), people, _ = logged_sets(database, [candidate, live])
    latest = np.flatnonzero(np.asarray(ours.times) >= np.asarray(choices.times)[split.test].min())
    try:
        comparison = compare(
            Contender(candidate, result.default_model, ours),
            Contender(live, pin.model or live.manifest.default_model, theirs),
            people,
            latest,
        )
    except InputError as error:
        return Retrained(spec.task, result.version, False, f"It cannot be judged: {error}.")
    objection = _objection(comparison, live) or ("" if promote else "--promote was not given.")
    if not objection:
        try:
            changes.promote(store, spec.task, str(result.version), instead_of=pin)
        except InputError as error:
            objection = f"It was not promoted, as {error}."
    reason = f"{comparison.sentence} {objection}".strip()
    promoted = not objection
    return Retrained(spec.task, result.version, promoted, reason, comparison)


def _split(choices: Choices, is_logged: Array) -> Split | None:
    """The latest of the log's searches are for the test."""
    times, every = np.asarray(choices.times), np.arange(len(choices))
    booked = np.sort(times[is_logged & (np.add.reduceat(choices.counts, choices.offsets[:-1]) > 0)])
    count = min(_MOST_TEST_SEARCHES, int(_TEST_SHARE * len(booked)))
    if count < FEWEST_SEARCHES:
        return None
    return Split(every[times < booked[-count]], every[times >= booked[-count]])


def _worth_keeping(choices: Choices, sets: Array, options: Options) -> Array:
    """Tastes shift, so older sets are dropped where a logit does better without them."""
    data, times = choices.encode(choices.fit_schema(sets)), np.asarray(choices.times)
    data = replace(data, clicks=None)
    in_time = sets[np.argsort(times[sets], kind="stable")]
    booked = data.booked(in_time)
    checked = min(len(booked) // 5, max(_FEWEST_KEPT, int(len(booked) * 0.05)))

    def nll(count: int) -> float:
        folds = Folds(booked[-count:], np.arange(count)[None] >= count - checked)
        problem = Problem(data, folds, options.recipe, options.seed)
        return fit_linear(problem, options.settings_of("mnl", problem.shape))[0].nll

    shorter = (int(len(booked) * _SHORTER**at) for at in range(1, 10))
    counts = [len(booked), *(count for count in shorter if count >= checked + _FEWEST_KEPT)]
    # Other models need more data than a logit does, so a shorter stretch must win clearly.
    best = min(counts, key=lambda count: nll(count) * (1 + 0.002 * np.log2(len(booked) / count)))
    return sets if best == len(booked) else np.sort(in_time[np.argmax(in_time == booked[-best]) :])


def _objection(comparison: Comparison, live: Release) -> str:
    """Corrupted feedback also favours a model that was fitted to it, so it must look plausible."""
    if comparison.verdict != "better":
        return "The live release stays."
    manifest, nll = live.manifest, comparison.segments[0].nll.first
    then = manifest.models[manifest.default_model].metrics.get("nll")
    uniform_then = manifest.baselines.get("uniform", {}).get("nll")
    if not (then and uniform_then):
        return ""
    share_left, share_left_then = nll / comparison.uniform_nll, then / uniform_then
    if 1 - share_left < _LEAST_SKILL * (1 - share_left_then):
        return "But the latest bookings are far harder to predict than before: check the feedback."
    if share_left < _TOO_GOOD * share_left_then:
        return "But the latest bookings are far easier to predict than before: check the feedback."
    return ""
