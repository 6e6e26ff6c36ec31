"""Measuring a release that is built, for its manifest and its report."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.manifest import seal
from choicerank.training.dataset.choices import Choices
from choicerank.training.dataset.grouping import some
from choicerank.training.export.release import Built
from choicerank.training.metrics import Metrics, Outcomes, summarise
from choicerank.training.objective import standard_score
from choicerank.training.options import Options
from choicerank.training.report import findings
from choicerank.training.report.demand import demand_evidence
from choicerank.training.report.evidence import Evidence, Logit, ModelEvidence
from choicerank.training.report.render import render_report

REPORT_FILE = "report.html"
_BEYOND_CHANCE = 2.5  # standard errors; validation sets flatter a model a little


def gather(
    built: Built, choices: Choices, options: Options, test: Array, predictions: dict[str, Array]
) -> Evidence:
    """`predictions` are for those of the test sets that have a booking."""
    lineup, data, folds = built.lineup, built.data, built.lineup.problem.folds
    booked = data.booked(test)
    outcomes, models = Outcomes.of(data, booked), {}
    for name, predicted in predictions.items():
        model, fitted = built.release.model(name), lineup.fitted.get(name)
        models[name] = replace(
            findings.accuracy(outcomes, predicted),
            beats_uniform=_beats_uniform(built, name, outcomes, predicted),
            train_nll=fitted.train_curve if fitted else (),
            validation_curve=fitted.validation_curve if fitted else (),
            validation_nll=lineup.validated(name).nll,
            file_bytes=findings.file_bytes(built.release, name),
            latency=findings.latency(model, lineup, options.budget),
            wrong_signs=findings.wrong_signs(model, data, booked if len(booked) else folds.sets),
        )
    real = folds.sets < len(choices)  # the others are twins that forgot their history
    sets, validation = folds.sets[real], int(folds.held_out[:, real].all(0).sum())
    logit = findings.plain_logit(data, sets, options.seed) if "mnl" in models else None
    split = {"train": len(sets) - validation, "validation": validation, "test": len(booked)}
    notes = [*choices.notes, *findings.wild_values(data, sets), *_notes(built, options, logit)]
    if not models[lineup.default].beats_uniform:
        notes.append(
            f"{lineup.default} is not clearly better than a uniform guess on the held-out sets, so "
            "it goes live only with `promote --force`. Are the choices right, and are there enough?"
        )
    return Evidence(
        models=models,
        baselines={
            n: findings.accuracy(outcomes, *each) for n, each in outcomes.baselines().items()
        },
        clusters=None if (people := choices.people) is None else people[booked],
        logit=logit,
        demand=demand_evidence(built, choices, test),
        split={part: count for part, count in split.items() if count},
        notes=list(dict.fromkeys(notes)),
    )


def record(built: Built, evidence: Evidence) -> Metrics:
    """Write the metrics into a draft's manifest, and its report beside it."""

    def metrics_of(found: dict[str, ModelEvidence]) -> Metrics:
        return {name: summarise(each.scores) if each.scores else {} for name, each in found.items()}

    release, models, baselines = (
        built.release,
        metrics_of(evidence.models),
        metrics_of(evidence.baselines),
    )
    entries = {
        name: structs.replace(
            entry, metrics=models[name], beats_uniform=evidence.models[name].beats_uniform
        )
        for name, entry in release.manifest.models.items()
    }
    manifest = structs.replace(release.manifest, models=entries, baselines=baselines)
    (release.folder / REPORT_FILE).write_text(render_report(manifest, evidence), encoding="utf-8")
    seal(release.folder, manifest)
    return models | baselines


def _beats_uniform(built: Built, name: str, outcomes: Outcomes, predicted: Array) -> bool:
    """On the test and validation sets together, since either may be few."""
    objective, scores = (
        built.lineup.problem.validation.objective,
        built.lineup.validated(name).scores,
    )
    gains = objective.losses(np.zeros(len(scores))) - objective.losses(scores)
    if len(predicted):
        uniform, _ = outcomes.baselines()["uniform"]
        gains = np.append(gains, outcomes.losses(uniform) - outcomes.losses(predicted))
    return standard_score(gains) > _BEYOND_CHANCE


def _notes(built: Built, options: Options, logit: Logit | None) -> list[str]:
    """The ones that matter most come last."""
    lineup, schema, notes = built.lineup, built.data.schema, []
    if options.folds:
        notes.append(f"Metrics are from {options.folds} folds; the release is fitted on all sets.")
    if built.data.clicks is not None:
        notes.append(
            f"A click counts as {lineup.problem.click_weight:g} of a booking, by validation."
        )
    if sources := built.release.manifest.sources:
        derived = sum(each.derived for each in schema.features)
        notes.append(f"The service derives {derived} more features: {', '.join(sources)}.")
    if built.demand:
        notes.append("Searches with no booking taught it demand, so answers carry `conversion`.")
    elif unbooked := len(built.data) - len(built.data.booked(np.arange(len(built.data)))):
        notes.append(
            f"{unbooked:,} sets have no booking, and no model of demand was fitted to them."
        )
    if "mnl" in lineup.fitted and schema.sent.context:
        unused = some(feature.name for feature in schema.sent.context)
        notes.append(
            f"mnl cannot use the context ({unused}): it is the same for every offer of a set. "
            "The other models combine it with the offers' features."
        )
    if logit and logit.constant:
        notes.append(f"Constant within every set: {', '.join(map(repr, logit.constant))}.")
    if logit and logit.collinear:
        notes.append(f"Collinear with other columns: {some(map(repr, logit.collinear))}.")
    if options.recipe.plain_features and any(feature.monotone for feature in schema.features):
        notes.append("The published preset has no monotone constraint, so none was applied.")
    if lineup.costs[lineup.default] > options.budget:
        notes.append("No model is within the latency budget, so the cheapest is the default.")
    if not schema.price:
        notes.append(
            "No price is named under [alternatives], so a price of 0 is not caught, and the "
            "report has no willingness to pay."
        )
    return notes
