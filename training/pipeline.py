"""A training run: a spec in, a published release out."""

import hashlib
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.release.store import Store
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.split import MIN_UNITS, Split, Splitter
from choicerank.training.export.release import Built, Fit, build_release, write_demand
from choicerank.training.fit.lineup import SMALL_ROWS, Progress, fit_lineup
from choicerank.training.metrics import Metrics
from choicerank.training.options import Options
from choicerank.training.report.gathering import gather, record
from choicerank.training.sources.registry import derive
from choicerank.training.sources.travellers import with_strangers
from choicerank.training.spec import Spec


@dataclass(frozen=True)
class TrainingResult:
    """A published release.

    Attributes:
        task: Its task.
        version: Its number among that task's releases.
        folder: Where it is on disk, with its `report.html`.
        default_model: The model that serves unless another is named.
        metrics: NLL, top-1, top-5 and MRR on the held-out sets, of each model and baseline.
        optional: The features that a request may leave out.
        notes: What was left out or looked odd. The most important come last.
    """

    task: str
    version: int
    folder: Path
    default_model: str
    metrics: Metrics
    optional: list[str]
    notes: list[str]


class Run:
    """`spec` is the one that the release keeps."""

    def __init__(
        self, spec: Spec, choices: Choices, options: Options, store: Store, progress: Progress
    ) -> None:
        self.spec, self.choices, self.options = spec, choices, options
        self.store, self.progress = store, progress
        if np.diff(choices.offsets).max() < 2:
            raise InputError("every set has one alternative, so no choice was made", "data.set_id")
        self.splitter = Splitter(len(choices), choices.groups, choices.times, options.seed)
        # A search resumes only for the same question; more trials may be asked of it.
        question = choices.fingerprint, spec.portable(), replace(options, tune=0, models=None)
        self.studies = store.root / f".tuning-{_digest(repr(question).encode())}"

    def holdout(self) -> Split:
        if self.choices.held_out is None:
            return self.splitter.test(self.options.test_share)
        split = self.splitter.test_on(self.choices.held_out)
        if len(split.train) < MIN_UNITS:
            cause = f"leaves fewer than {MIN_UNITS} choice sets to train on"
            raise InputError(cause, "data.test_from")
        return split

    def fit(self, sets: Array, label: str = "") -> Fit:
        preset = self.options.recipe
        data = self.choices.encode(self._with_a_working_example(self.choices.fit_schema(sets)))
        derived = derive(data, sets, unasked=not preset.plain_features)
        informative = data.informative(sets)
        is_small = data.sizes(informative).sum() <= SMALL_ROWS
        folds = self.splitter.folds(informative, preset.members if is_small else 1)
        lineup = fit_lineup(
            *with_strangers(derived.data, folds, self.options.seed),
            self.options,
            self.studies / _digest(sets.tobytes()),
            lambda text, share: self.progress(label + text, share),
        )
        return Fit(lineup, derived, sets, len(informative) - len(folds.sets))

    def build(self, fit: Fit, folder: Path) -> Built:
        self.progress("exporting", 1)
        return build_release(fit, self.spec, self.choices, self.options, folder)

    def publish(self, split: Split | None = None) -> TrainingResult:
        tested = self._cross_validated()
        sets, test, left_out = split or (self.splitter.test(0) if tested else self.holdout())
        fit = self.fit(sets)
        if left_out := left_out + fit.left_out:
            self.choices.notes.append(
                f"Left out {left_out:,} sets, so that held-out sets are the latest and no "
                f"{self.spec.data.group} is on both sides. Without data.group, all are used."
            )
        with self.store.draft() as draft:
            built = self.build(fit, draft)
            self.progress("evaluating", 1)
            tests, found = zip(
                *tested, (test, built.predictions(built.data.booked(test))), strict=True
            )
            pooled = {name: np.concatenate([each[name] for each in found]) for name in found[0]}
            evidence = gather(built, self.choices, self.options, np.concatenate(tests), pooled)
            metrics = record(built, evidence)
            if built.demand and len(test):
                # Conversion moves with the season, so what is served learns from the latest too.
                write_demand(fit.lineup.problem, self.choices, np.union1d(sets, test), draft)
            version = self.store.publish(draft, self.spec.task)
        shutil.rmtree(self.studies, ignore_errors=True)
        return TrainingResult(
            task=self.spec.task,
            version=version,
            folder=self.store.folder(self.spec.task, version),
            default_model=fit.lineup.default,
            metrics=metrics,
            optional=[each.name for each in built.data.schema.sent.features if each.optional],
            notes=list(evidence.notes),
        )

    def _cross_validated(self) -> list[tuple[Array, dict[str, Array]]]:
        """Each fold's test sets, and the models' predictions for them."""
        folds, tested = self.options.folds, []
        splits = [] if folds is None else self.splitter.cross_validation(folds)
        for number, (sets, test, _) in enumerate(splits, start=1):
            with tempfile.TemporaryDirectory() as scratch:
                built = self.build(self.fit(sets, f"fold {number}: "), Path(scratch))
                tested.append((test, built.predictions(built.data.booked(test))))
        return tested

    def _with_a_working_example(self, schema: Schema) -> Schema:
        """Which fields are required is known only now, since it follows from the data's gaps."""
        try:
            if schema.example and not self.spec.history:
                RequestReader(schema).convert(schema.example)
        except InputError as error:
            self.choices.notes.append(f"The example is not a valid request, so is unused: {error}.")
            return msgspec.structs.replace(schema, example=None)
        return schema


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
