"""A training run: a spec in, a published release out."""

import hashlib
import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.manifest import Manifest
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.release.store import Store, seal
from choicerank.service.scoring.requests.request import RequestReader
from choicerank.training.dataset.choices import load_choices
from choicerank.training.dataset.grouping import some
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import MIN_UNITS, Split, Splitter
from choicerank.training.evaluate import Metrics, as_displayed
from choicerank.training.export.graphs import check_exports, export
from choicerank.training.fit.lineup import SMALL_ROWS, Lineup, Progress, fit_lineup
from choicerank.training.fit.prices import fit_price_limits
from choicerank.training.metrics import Outcomes, summarise
from choicerank.training.options import Options
from choicerank.training.report import findings, render_report
from choicerank.training.report.evidence import Evidence, ModelEvidence
from choicerank.training.spec import Spec
from choicerank.training.tables.files import Source

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class TrainingResult:
    task: str
    version: int
    folder: Path
    default_model: str
    metrics: Metrics  # held out, of each model and baseline
    optional: list[str]  # the features that a request may leave out
    notes: list[str]


@dataclass(frozen=True)
class Built:
    """A release that is exported and checked, but not published."""

    release: Release
    lineup: Lineup
    data: ChoiceSets

    def predictions(self, sets: Array) -> dict[str, Array]:
        models = map(self.release.model, self.release.manifest.models)
        return {model.name: as_displayed(model, self.data, sets) for model in models}


class Run:
    def __init__(
        self, spec: Spec, source: Source | None, options: Options, store: Store, progress: Progress
    ) -> None:
        self.spec, self.options, self.store, self.progress = spec, options, store, progress
        progress("reading", 0)
        self.choices = load_choices(spec, source)
        if np.diff(self.choices.offsets).max() < 2:
            raise InputError("every set has one alternative, so no choice was made", "data.set_id")
        self.splitter = Splitter(
            len(self.choices), self.choices.groups, self.choices.times, options.seed
        )
        # A search resumes only for the same question; more trials may be asked of it.
        question = (
            self.choices.fingerprint,
            spec.portable(),
            replace(options, tune=0, models=None),
        )
        self.studies = (
            store.root / f".tuning-{hashlib.sha256(repr(question).encode()).hexdigest()[:16]}"
        )

    def holdout(self) -> Split:
        if self.choices.held_out is None:
            return self.splitter.test(self.options.test_share)
        split = self.splitter.test_on(self.choices.held_out)
        if len(split.train) < MIN_UNITS:
            raise InputError(
                f"leaves fewer than {MIN_UNITS} choice sets to train on", "data.test_from"
            )
        return split

    def fit(self, sets: Array, label: str = "") -> Lineup:
        data = self.choices.encode(self._with_a_working_example(self.choices.fit_schema(sets)))
        studies = self.studies / hashlib.sha256(sets.tobytes()).hexdigest()[:16]
        sets = data.informative(sets)
        is_small = data.sizes(sets).sum() <= SMALL_ROWS
        return fit_lineup(
            data,
            self.splitter.folds(sets, self.options.recipe.members if is_small else 1),
            self.options,
            studies,
            lambda text, share: self.progress(label + text, share),
        )

    def build(self, lineup: Lineup, folder: Path) -> Built:
        self.progress("exporting", 1)
        data = lineup.problem.batches.data
        for name, path in self.spec.attachments().items():
            shutil.copyfile(path, folder / name)
        manifest = Manifest(
            task=self.spec.task,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            schema=data.schema,
            price_limits=fit_price_limits(
                data, lineup.problem.folds.sets, constrained=not self.options.recipe.plain_features
            ),
            default_model=lineup.default,
            models=export(lineup, folder),
            spec=self.spec.portable(),
            sources=(self.spec.history.format,) if self.spec.history else (),
            source=self.spec.source,
            settings=asdict(self.options),
            data_fingerprint=self.choices.fingerprint,
        )
        seal(folder, manifest)
        check_exports(lineup, folder)
        return Built(Release(folder), lineup, data)

    def publish(self) -> TrainingResult:
        tests, predictions = [], []
        folds = self.options.folds
        for at, (sets, test, _) in enumerate(
            () if folds is None else self.splitter.cross_validation(folds)
        ):
            with tempfile.TemporaryDirectory() as scratch:
                built = self.build(self.fit(sets, f"fold {at + 1}: "), Path(scratch))
                tests.append(test)
                predictions.append(built.predictions(test))
        sets, test, left_out = self.splitter.test(0) if tests else self.holdout()
        lineup = self.fit(sets)
        if left_out := left_out + len(sets) - len(lineup.problem.folds.sets):
            self.choices.notes.append(
                f"Left out {left_out:,} sets, so that held-out sets are the latest and no "
                f"{self.spec.data.group} is on both sides. Without data.group, all are used."
            )
        with self.store.draft() as draft:
            built = self.build(lineup, draft)
            self.progress("evaluating", 1)
            tests.append(test)
            predictions.append(built.predictions(test))
            pooled = {
                name: np.concatenate([each[name] for each in predictions])
                for name in predictions[0]
            }
            evidence = self._evidence(built, np.concatenate(tests), pooled)
            metrics = _record(built.release, evidence)
            version = self.store.publish(draft, self.spec.task)
        shutil.rmtree(self.studies, ignore_errors=True)
        optional = [f.name for f in built.data.schema.features if f.optional and not f.derived]
        folder = self.store.folder(self.spec.task, version)
        return TrainingResult(
            self.spec.task, version, folder, lineup.default, metrics, optional, list(evidence.notes)
        )

    def _with_a_working_example(self, schema: Schema) -> Schema:
        """Which fields are required is known only now, since it follows from the data's gaps."""
        try:
            if schema.example and not self.spec.history:
                RequestReader(schema).convert(schema.example)
        except InputError as error:
            self.choices.notes.append(f"The example is not a valid request, so is unused: {error}.")
            return msgspec.structs.replace(schema, example=None)
        return schema

    def _evidence(self, built: Built, test: Array, predictions: dict[str, Array]) -> Evidence:
        lineup, data, folds = built.lineup, built.data, built.lineup.problem.folds
        outcomes, models = Outcomes.of(data, test), {}
        for name, predicted in predictions.items():
            model, fitted = built.release.model(name), lineup.fitted.get(name)
            models[name] = replace(
                findings.accuracy(outcomes, predicted),
                train_nll=fitted.train_curve if fitted else (),
                validation_curve=fitted.validation_curve if fitted else (),
                validation_nll=lineup.validated(name).nll,
                file_bytes=findings.file_bytes(built.release, name),
                latency=findings.latency(model, lineup, self.options.latency_budget),
                wrong_signs=findings.wrong_signs(model, data, test if len(test) else folds.sets),
            )
        logit = findings.plain_logit(data, folds, self.options.seed) if "mnl" in models else None
        notes = list(dict.fromkeys(self.choices.notes))
        notes += findings.wild_values(data, folds.sets)
        if "mnl" in models and data.schema.context:
            unused = some(feature.name for feature in data.schema.context)
            notes.append(
                f"mnl cannot use the context ({unused}): it is the same for every offer of a set. "
                "The other models combine it with the offers' features."
            )
        if not data.schema.price:
            notes.append(
                "No price is named under [alternatives], so a price of 0 is not caught, and the "
                "report has no willingness to pay."
            )
        if logit and logit.constant:
            notes.append(f"Constant within every set: {', '.join(map(repr, logit.constant))}.")
        if logit and logit.collinear:
            notes.append(f"Collinear with other columns: {', '.join(map(repr, logit.collinear))}.")
        if self.options.folds:
            notes.append(
                f"Metrics are from {self.options.folds} folds; the release is fitted on all sets."
            )
        if self.options.recipe.plain_features and any(
            feature.monotone for feature in data.schema.features
        ):
            notes.append("The published preset has no monotone constraint, so none was applied.")
        if lineup.costs[lineup.default] > self.options.latency_budget:
            notes.append("No model is within the latency budget, so the cheapest is the default.")
        validation = int(folds.held_out.all(0).sum())
        split = {"train": len(folds.sets) - validation, "validation": validation, "test": len(test)}
        return Evidence(
            models=models,
            baselines={
                name: findings.accuracy(outcomes, *given)
                for name, given in outcomes.baselines().items()
            },
            clusters=None if self.choices.groups is None else self.choices.groups[test],
            logit=logit,
            split={part: count for part, count in split.items() if count},
            notes=notes,
        )


def _record(release: Release, evidence: Evidence) -> Metrics:
    """Write the metrics into a draft's manifest, and its report beside it."""

    def metrics_of(found: dict[str, ModelEvidence]) -> Metrics:
        return {name: summarise(each.scores) if each.scores else {} for name, each in found.items()}

    models, baselines = metrics_of(evidence.models), metrics_of(evidence.baselines)
    entries = {
        name: msgspec.structs.replace(entry, metrics=models[name])
        for name, entry in release.manifest.models.items()
    }
    manifest = msgspec.structs.replace(release.manifest, models=entries, baselines=baselines)
    (release.folder / REPORT_FILE).write_text(render_report(manifest, evidence), encoding="utf-8")
    seal(release.folder, manifest)
    return models | baselines
