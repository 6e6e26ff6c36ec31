"""Distilling the blend into one small network. It keeps the blend's trees where it falls short.

The student learns the blend's probabilities, which carry far more than the choices do. On little
data it also gets made-up sets: real ones in which a few features come from another set.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.fit.batches import Batches
from choicerank.training.fit.blending import Blend
from choicerank.training.fit.descent import Descent
from choicerank.training.fit.linear import Start
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.models.base import ChoiceModel, pooled
from choicerank.training.models.distilled import Distilled
from choicerank.training.models.forest import Forest
from choicerank.training.models.settings import Settings
from choicerank.training.objective import offsets_of

_ROWS = 200_000  # that the student learns from
_MOST_COPIES = 30  # of each set
_SWAPPED = 0.12  # of the features, in a made-up set
_EPOCHS = 12
_ROWS_A_STEP = 1500
_CHECKED_SHARE = 0.1  # of the real sets, which the student does not see
_MOST_SPLITS = 13_000  # of the trees that it may keep
_WORTH_TREES = 0.003  # of the NLL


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
    student: ChoiceModel = Distilled(replace(problem.shape, members=1), settings)
    student.linear.load(start.weights.mean(0, keepdim=True))
    student = _learn(student, lessons, problem.seed, _EPOCHS)
    divergence = _divergence(student, checks)
    worth = _WORTH_TREES * blend.nll
    if divergence > 2 * worth and (forest := _trees_to_keep(blend, fitted)):
        lessons.aim_at(_probabilities(lessons, _log_targets(lessons) - _scores(forest, lessons)))
        with_trees = _learn(student, lessons, problem.seed, _EPOCHS // 2)
        with_trees.forest, with_trees.form = forest, "trees"
        if (less := _divergence(with_trees, checks)) < divergence - worth:
            student, divergence = with_trees, less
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
    scores = np.sum([weight * _scores(model, batches) for model, weight in teachers], 0)
    batches.aim_at(_probabilities(batches, scores))
    return batches


def _probabilities(batches: Batches, scores: Array) -> Array:
    return np.exp(batches.objective.log_probabilities(scores))


def _log_targets(batches: Batches) -> Array:
    return np.log(batches.objective.targets + 1e-300)


@torch.no_grad()
def _scores(model: ChoiceModel | Forest, batches: Batches) -> Array:
    scores, score = (
        np.empty(batches.row_count),
        model if isinstance(model, Forest) else model.served,
    )
    for batch in batches.in_order():
        scores[batch.rows] = score(batch.features, batch.mask)[batch.mask]
    return scores


def _learn(start: ChoiceModel, lessons: Batches, seed: int, epochs: int) -> ChoiceModel:
    student, learns = deepcopy(start), np.ones((1, len(lessons.sets)), bool)
    sets_a_step = max(1, int(_ROWS_A_STEP / lessons.sizes.mean()))
    student.settings = replace(student.settings, batch_size=sets_a_step)
    descent = Descent(student, lessons, learns, ridge=0.0, seed=seed, alone=True)
    steps = min(epochs, student.settings.max_epochs) * descent.steps_an_epoch
    for _ in descent.run(steps):
        descent.slow_down(min(1.0, 2 * (1 - descent.steps / steps)))
    return descent.average


def _trees_to_keep(blend: Blend, fitted: dict[str, Fitted]) -> Forest | None:
    """Those of as many members as are affordable, with their weight in the blend."""
    for name, weight in blend.weights.items():
        if forest := fitted[name].model.forest:
            members = len(forest.boosters) * _MOST_SPLITS // max(1, forest.splits)
            return forest.with_trees(forest.boosters[:members], weight) if members else None
    return None


def _divergence(student: ChoiceModel, checks: Batches) -> float:
    nll = checks.objective.nll
    return nll(_scores(student, checks)) - nll(_log_targets(checks))
