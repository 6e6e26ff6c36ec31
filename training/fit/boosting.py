"""Boosting trees on the softmax over each set, from the logit's utility."""

import lightgbm
import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.batches import Batches, log_softmax
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.fit.stopping import Observer, Stopping
from choicerank.training.models.gbdt import BoostedTrees
from choicerank.training.models.trees import Forest

_MAX_CELLS = 200_000_000  # of the table that LightGBM is given; beyond it, a sample of the sets
_MAX_DUMMIES = 128
_TREES_A_CHECK = 10
_LOGIT_SHARE = 0.5  # half of the logit leaves the trees a signal to find its shape in


class _Table:
    """Some sets as LightGBM takes them, with each member's starting scores."""

    def __init__(self, model: BoostedTrees, batches: Batches, places: Array) -> None:
        self.sizes = batches.sizes[places]
        count = int(self.sizes.sum())
        at = np.zeros(len(batches.counts), np.int32)
        rows = np.flatnonzero(
            np.repeat(np.isin(np.arange(len(batches.sets)), places), batches.sizes)
        )
        at[rows] = np.arange(count)
        first = batches.take(places[:1])
        self.columns = np.empty((count, model.columns(first.features, None).shape[-1]), np.float32)
        self.start = np.empty((model.shape.members, count))
        self.counts = batches.counts[rows]
        for batch in batches.in_order(places):
            self.columns[at[batch.rows]] = model.columns(batch.features, batch.mask)[batch.mask]
            self.start[:, at[batch.rows]] = batch.scores(model)[:, batch.mask]


class _Member:
    def __init__(
        self, table: _Table, member: int, learns: Array, parameters: dict[str, object]
    ) -> None:
        rows, sizes = np.repeat(learns, table.sizes), table.sizes[learns]
        self._offsets = np.concatenate([[0], np.cumsum(sizes)])
        self._start, self._counts = table.start[member, rows], table.counts[rows]
        self._totals = np.repeat(np.add.reduceat(self._counts, self._offsets[:-1]), sizes)
        dataset = lightgbm.Dataset(table.columns[rows], self._counts, params=parameters)
        self.booster = lightgbm.Booster(parameters, dataset)
        self.nll = 0.0

    def grow(self, trees: int) -> None:
        for _ in range(trees):
            self.booster.update(fobj=self._derivatives)

    def _derivatives(self, scores: Array, _: lightgbm.Dataset) -> tuple[Array, Array]:
        log_p = log_softmax(self._start + scores, self._offsets)
        self.nll = float(-(self._counts @ log_p) / self._counts.sum())
        p = np.exp(log_p)
        return p * self._totals - self._counts, self._totals * p * (1 - p)


def _prepare(model: BoostedTrees, problem: Problem, held_out: Array) -> list[_Member]:
    batches = problem.batches
    order = np.random.default_rng(problem.seed).permutation(len(batches.sets))
    cells = np.cumsum(batches.sizes[order]) * (2 * sum(batches.widths) + _MAX_DUMMIES)
    places = np.sort(order[cells <= _MAX_CELLS])
    sample = list(batches.in_order(order[:2000]))
    levels = torch.cat([batch.features.levels[batch.mask] for batch in sample])
    seen = levels.flatten().bincount(minlength=model.shape.levels)
    frequent = [
        at for at in seen.argsort(descending=True, stable=True)[:_MAX_DUMMIES] if seen[at] >= 20
    ]
    model.dummies = (torch.arange(model.shape.levels)[:, None] == torch.tensor(frequent)).float()
    # The set's mean of a level's column says which kinds of alternative are on offer.
    own = (model.own_columns(batch.features) for batch in sample)
    varies = torch.stack([(each != each[:, :1]).any(1).any(0) for each in own]).any(0)
    varies[problem.featurizer.own : model.shape.numbers] = False
    model.pooled = varies.nonzero()[:, 0]
    for part in (model.linear.numbers, model.linear.trends, model.linear.levels):
        part.mul_(_LOGIT_SHARE)
    table = _Table(model, batches, places)
    free = table.columns.shape[1] - model.shape.trends
    parameters = {
        "objective": "none",
        "num_leaves": model.settings.leaves,
        "learning_rate": model.settings.learning_rate,
        "extra_trees": True,  # random thresholds: much the best regulariser on small data
        "feature_fraction": 0.5,
        "lambda_l2": 8,
        "min_data_in_leaf": 5,
        "min_sum_hessian_in_leaf": 0.3,
        "max_bin": 127,
        "monotone_constraints": [0] * free + [1] * model.shape.trends,
        "use_missing": False,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": torch.get_num_threads(),
        "verbose": -1,
    }
    return [
        _Member(table, member, ~held[places], parameters | {"seed": problem.seed + member})
        for member, held in enumerate(held_out)
        if not held[places].all()
        and np.ptp(table.columns[np.repeat(~held[places], table.sizes)], 0).any()
    ]


@torch.no_grad()
def fit_trees(model: BoostedTrees, problem: Problem, observer: Observer | None) -> Fitted:
    members = _prepare(model, problem, problem.folds.held_out)
    validation = _Table(model, problem.validation, np.arange(len(problem.validator)))
    validator = np.repeat(problem.validator, validation.sizes)
    parts = [validation.columns[validator == at] for at in range(len(members))]
    scores = validation.start[validator, np.arange(len(validator))]
    stopping, train_curve, trees = Stopping(observer), [], 0
    while True:
        if stopping.is_best(nll := problem.validation.nll(scores)):
            best = Fitted(model=model, scores=scores.copy(), nll=nll, steps=trees)
        stuck = len(members) < model.shape.members  # with no column to split on
        if stuck or stopping.done or trees >= _TREES_A_CHECK * model.settings.max_epochs:
            break
        for at, (member, part) in enumerate(zip(members, parts, strict=True)):
            grown = member.booster.current_iteration()
            member.grow(_TREES_A_CHECK)
            if len(part) and member.booster.current_iteration() > grown:
                scores[validator == at] += member.booster.predict(part, grown, num_threads=1)
        trees += _TREES_A_CHECK
        train_curve.append(float(np.mean([member.nll for member in members])))
    best.train_curve, best.validation_curve = train_curve, stopping.curve[1:]
    _plant(model, members, best.steps)
    return best


@torch.no_grad()
def refit_trees(model: BoostedTrees, problem: Problem, trees: int) -> BoostedTrees:
    """On the validation sets too, with as many trees as validation found best."""
    members = _prepare(model, problem, np.zeros_like(problem.folds.held_out))
    for member in members:
        member.grow(trees)
    _plant(model, members, trees)
    return model


def _plant(model: BoostedTrees, members: list[_Member], trees: int) -> None:
    if trees:
        texts = [member.booster.model_to_string(num_iteration=trees) for member in members]
        model.forest = Forest([lightgbm.Booster(model_str=text) for text in texts])
    model.eval()
