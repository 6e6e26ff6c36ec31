"""Distilling the blend into one small network, and into a few trees where a network falls short.

The student learns the blend's probabilities, which carry far more than the choices do. On little
data it also gets made-up sets: real ones in which a few features come from another set.
"""

from dataclasses import replace

import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.fit.batches import Batches
from choicerank.training.fit.blending import Blend
from choicerank.training.fit.boosting import Member, Table, affordable_sets, bare_forest, plant
from choicerank.training.fit.descent import Descent
from choicerank.training.fit.linear import Start
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.models.base import ChoiceModel, pooled
from choicerank.training.models.distilled import Distilled
from choicerank.training.models.settings import Settings
from choicerank.training.objective import offsets_of

_ROWS = 250_000  # that the student learns from
_MOST_COPIES = 30  # of each set
_SWAPPED = 0.12  # of the features, in a made-up set
_EPOCHS = 12
_ROWS_A_STEP = 1500
_CHECKED_SHARE = 0.1  # of the real sets, which the student does not see
_TREES = 150
_WORTH_TREES = 0.004  # of the NLL


def distil(
    problem: Problem, start: Start, blend: Blend, fitted: dict[str, Fitted], settings: Settings
) -> Fitted:
    """Its NLL is the blend's on validation, plus its divergence from the blend."""
    random = np.random.default_rng(problem.seed)
    order = random.permutation(problem.folds.sets)
    count = max(1, min(2000, int(_CHECKED_SHARE * len(order))))
    teachers = [(fitted[name].model, weight) for name, weight in blend.weights.items()]
    lessons = _taught(problem, _made_up(problem.data, order[count:], random), teachers)
    checks = _taught(problem, _copied(problem.data, order[:count]), teachers)

    torch.manual_seed(problem.seed)
    student = Distilled(replace(problem.shape, members=1), settings)
    student.linear.load(start.weights.mean(0, keepdim=True))
    student = _learn(student, lessons, problem.seed)
    divergence = _divergence(student, checks)
    if divergence > 2 * _WORTH_TREES * blend.nll and "gbdt" in blend.weights:
        _add_trees(student, problem, lessons)
        with_trees = _divergence(student, checks)
        if divergence - with_trees > _WORTH_TREES * blend.nll:
            divergence = with_trees
        else:
            student.forest, student.form = None, "network"
    with torch.no_grad():
        student.linear.pull[:] = sum(w * pooled(each.linear.pull) for each, w in teachers)
    return Fitted(model=student, scores=blend.scores, nll=blend.nll + divergence)


def _copied(data: ChoiceSets, sets: Array) -> ChoiceSets:
    """With no positions, since the student learns the scores that are served."""
    return replace(data.subset(sets), positions=None, weights=None)


def _made_up(data: ChoiceSets, sets: Array, random: np.random.Generator) -> ChoiceSets:
    repeated = np.tile(sets, _MOST_COPIES if data.sizes(sets).sum() < _ROWS else 1)
    chosen = repeated[np.cumsum(data.sizes(repeated)) <= _ROWS]
    copy, sizes = _copied(data, chosen), data.sizes(chosen)
    places = np.arange(sizes.sum()) - np.repeat(offsets_of(sizes)[:-1], sizes)
    columns = copy.alternative_columns + copy.context_columns
    edge, is_copy = len(copy.alternative_columns), np.arange(len(chosen)) >= len(sets)
    for group in _swapped_together(data):
        swapped = is_copy & (random.random(len(chosen)) < _SWAPPED)
        donors = np.where(
            swapped, random.integers(len(chosen), size=len(chosen)), range(len(chosen))
        )
        rows = np.repeat(copy.offsets[donors], sizes) + places % np.repeat(sizes[donors], sizes)
        for at in group:
            columns[at][:] = columns[at][rows if at < edge else donors]
    return copy


def _swapped_together(data: ChoiceSets) -> list[list[int]]:
    """A feature's columns, and all dates, or a stay could end before it starts."""
    spans, features = data.schema.columns(), data.schema.features
    dates = [spans[each.name].start for each in features if each.kind == "date"]
    return [dates, *(list(spans[each.name]) for each in features if each.kind != "date")]


@torch.no_grad()
def _taught(
    problem: Problem, data: ChoiceSets, teachers: list[tuple[ChoiceModel, float]]
) -> Batches:
    """The sets, with the teachers' probabilities as their targets."""
    batches = Batches(data, np.arange(len(data)), problem.featurizer.transform)
    scores = sum(weight * _scores(model, batches) for model, weight in teachers)
    batches.aim_at(np.exp(batches.objective.log_probabilities(np.asarray(scores))))
    return batches


@torch.no_grad()
def _scores(model: ChoiceModel, batches: Batches) -> Array:
    scores = np.empty(batches.row_count)
    for batch in batches.in_order(model=model):
        scores[batch.rows] = model.served(batch.features, batch.mask)[batch.mask]
    return scores


def _learn(student: ChoiceModel, lessons: Batches, seed: int) -> ChoiceModel:
    student.settings = replace(
        student.settings, batch_size=max(1, int(_ROWS_A_STEP / lessons.sizes.mean()))
    )
    learns = np.ones((1, len(lessons.sets)), bool)
    descent = Descent(student, lessons, learns, ridge=0.0, seed=seed, alone=True)
    steps = min(_EPOCHS, student.settings.max_epochs) * descent.steps_an_epoch
    for _ in descent.run(steps):
        descent.slow_down(min(1.0, 2 * (1 - descent.steps / steps)))
    return descent.average


@torch.no_grad()
def _add_trees(student: ChoiceModel, problem: Problem, lessons: Batches) -> None:
    forest = bare_forest(problem)
    places = affordable_sets(forest, lessons, problem.seed)
    table, learns = Table(student, forest, lessons, places), np.ones(len(places), bool)
    member = Member(table, 0, learns, num_leaves=32, learning_rate=0.3, seed=problem.seed)
    member.grow(_TREES)
    plant(student, forest, [member], _TREES)


def _divergence(student: ChoiceModel, checks: Batches) -> float:
    objective = checks.objective
    entropy = objective.nll(np.log(objective.targets + 1e-300))
    return objective.nll(_scores(student, checks)) - entropy
