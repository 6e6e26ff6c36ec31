"""What a release's report shows beyond accuracy: cost, price responses and the plain logit."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from choicerank.service.scoring.engine.model import Model
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.requests.encoding import UNKNOWN
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Folds
from choicerank.training.export.graphs import sample_sets
from choicerank.training.fit.linear import candidate_weights
from choicerank.training.fit.lineup import Lineup
from choicerank.training.fit.logit import Logit
from choicerank.training.fit.problem import Problem
from choicerank.training.fit.scaling import wild
from choicerank.training.metrics import Outcomes
from choicerank.training.presets import PRESETS
from choicerank.training.report import evidence

_PROBED_ROWS = 10_000  # in the sets whose prices are cut
_CUT = 0.1
_REPORTED_LEVELS = 300  # standard errors cost the cube of their number


def accuracy(
    outcomes: Outcomes, predicted: Array, probabilities: bool = True
) -> evidence.ModelEvidence:
    if not len(predicted):
        return evidence.ModelEvidence()
    weight = np.repeat(outcomes.by_set(outcomes.counts), outcomes.sizes)
    calibration = evidence.Calibration(
        predicted=predicted, chosen=outcomes.counts / weight, weight=weight
    )
    return evidence.ModelEvidence(
        scores=outcomes.score(predicted, probabilities),
        top_n=outcomes.top_n(predicted),
        calibration=calibration if probabilities else None,
    )


def latency(model: Model, lineup: Lineup, budget: float) -> evidence.Latency:
    matrix = sample_sets(lineup.problem, lineup.problem.shape.typical)[0]
    seconds: list[float] = []
    end = perf_counter() + 0.05
    while len(seconds) < 3 or perf_counter() < end:
        seconds.append(sum(model.score(matrix)[1:3]))
    return evidence.Latency(
        seconds=float(np.median(seconds)),
        alternatives=len(matrix),
        within_budget=lineup.costs[model.name] <= budget,
    )


def file_bytes(release: Release, name: str) -> int:
    entry = release.manifest.models[name]
    files = next(iter(entry.stages.values()), {}).values()
    own = sum((release.folder / file).stat().st_size for file in files)
    return own + sum(file_bytes(release, member) for member in entry.members)


def wrong_signs(model: Model, data: ChoiceSets, sets: Array) -> dict[str, float]:
    """For the price and each monotone feature, the share of offers that a better value harms."""
    better = {price: -1} if (price := data.schema.price) else {}
    for feature in data.schema.alternatives:
        if feature.monotone and not feature.derived:
            better[feature.name] = 1 if feature.monotone == "increasing" else -1
    random = np.random.default_rng(0)
    sets = random.permutation(sets)
    sets = sets[: max(1, min(1000, int(_PROBED_ROWS / data.sizes(sets).mean())))]
    harmed: dict[str, list[Array]] = {name: [] for name in better}
    for batch in data.by_size(sets) if better else ():
        matrices = data.matrices(batch)
        offer = np.arange(len(batch)), random.integers(matrices.shape[1], size=len(batch))
        before = model.score_sets(matrices)[offer]
        for name, direction in better.items():
            cell, changed = (*offer, data.schema.columns()[name][0]), matrices.copy()
            changed[cell] += direction * _CUT * np.abs(changed[cell])
            harmed[name].append(model.score_sets(changed)[offer] < before * (1 - 1e-5))
    return {name: float(np.concatenate(flags).mean()) for name, flags in harmed.items()}


def wild_values(data: ChoiceSets, sets: Array) -> list[str]:
    """A note for each numeric feature that has some."""
    schema, rows, notes = data.schema, data.rows(sets), []
    columns = data.alternative_columns + data.context_columns
    for feature in schema.features:
        if feature.kind != "numeric" or feature.derived:
            continue
        column = columns[schema.columns()[feature.name].start]
        values = column[sets if feature in schema.context else rows].astype(float)
        values = values[~np.isnan(values)]
        if len(values) and len(found := values[wild(values)]):
            notes.append(
                f"{feature.name} has values far beyond its others ({len(found):,}, such as "
                f"{found[np.abs(found).argmax()]:g}). Scaling ignores them; are they errors?"
            )
    return notes


def plain_logit(data: ChoiceSets, sets: Array, seed: int) -> evidence.Logit:
    """The published MNL, whose coefficients can be read: no penalty, and no derived column."""
    data, sets = _with_rare_levels_pooled(data), data.booked(sets)
    folds = Folds(sets, np.arange(len(sets))[None] == 0)
    problem = Problem(data, folds, PRESETS["published"], seed)
    logit, featurizer = Logit(problem), problem.featurizer
    free = logit.independent(candidate_weights(logit, problem))
    weights = logit.fit(logit.objective(), np.zeros(logit.size), free)
    hessian = logit.hessian(weights, free)
    scale = np.ones(logit.size)
    scale[: len(featurizer.transform.scaled)] = featurizer.transform.scaled["scale"]

    names = dict(enumerate(featurizer.names))
    names |= {
        at: f"display rank, term {k}" for k, at in enumerate(range(logit.size)[logit.pull], 1)
    }
    categories = [feature for feature in data.schema.features if feature.kind == "categorical"]
    meanings = {}
    for feature, unknown in zip(categories, problem.shape.unknown, strict=True):
        levels = ["(other)", *(level or "(missing)" for level in feature.levels)]
        for code, level in enumerate(levels):
            if code != 1:
                base = f" (against {levels[1]})" if feature.levels else ""
                names[logit.pull.stop + unknown + code] = f"{feature.name} = {level}{base}"
                if code and not level.startswith("("):
                    meanings[f"{feature.name} = {level}{base}"] = evidence.Meaning(
                        f"{feature.name} {level} in place of {levels[1]}"
                    )
    shown = [names[at] for at in np.flatnonzero(free).tolist()]
    own = [feature.name for feature in data.schema.sent.alternatives if feature.kind == "numeric"]
    price, pull = data.schema.price, range(logit.size)[logit.pull]
    return evidence.Logit(
        coefficients=list(zip(shown, (weights * scale)[free].tolist(), strict=True)),
        covariance=np.linalg.inv(hessian + 1e-9 * np.eye(len(shown)))
        * np.outer(scale[free], scale[free]),
        meanings=meanings | _meanings_of_numbers(data.schema),
        currency=next((f.unit for f in data.schema.alternatives if f.name == price), None),
        price=price if price in shown else None,
        log_likelihood=-logit.slope(weights, logit.objective()).loss,
        constant=[
            name for at, name in enumerate(featurizer.names) if name in own and not logit.varies[at]
        ],
        collinear=[
            name
            for at, name in names.items()
            if logit.varies[at] and not free[at] and at not in pull
        ],
    )


def _meanings_of_numbers(schema: Schema) -> dict[str, evidence.Meaning]:
    """For the columns where one unit more is something that a person could pay for."""
    meanings: dict[str, evidence.Meaning] = {}
    for each in schema.sent.alternatives:
        summary, name = each.summary, each.name
        if each.kind == "list":
            meanings |= {
                f"{name} has {x}": evidence.Meaning(f"{x} among {name}") for x in each.levels
            }
        elif each.kind != "numeric" or each.period or not summary:
            continue
        elif summary.whole and (summary.minimum, summary.maximum) == (0, 1):
            meanings[name] = evidence.Meaning(f"having {name}", f"not having {name}")
        else:
            spread = summary.high - summary.low or 1
            step = max(10.0 ** np.floor(np.log10(spread)), summary.whole)
            amount = f"{step:g} {each.unit}" if each.unit else f"{step:g}"
            meanings[name] = evidence.Meaning(
                f"{amount} more in {name}", f"{amount} less in {name}", step
            )
    return meanings


def _with_rare_levels_pooled(data: ChoiceSets) -> ChoiceSets:
    """The offers' categories keep their commonest levels, and the others become unknown."""
    schema, columns = data.schema, list(data.alternative_columns)
    categories = [each for each in schema.alternatives if each.kind == "categorical"]
    if sum(len(each.levels) for each in categories) <= _REPORTED_LEVELS:
        return data
    kept = max(2, _REPORTED_LEVELS // len(categories))
    for feature in categories:
        at = schema.columns()[feature.name].start
        columns[at] = np.where(columns[at] <= kept, columns[at], UNKNOWN)
    return replace(data, alternative_columns=columns)
