"""Boosting trees on the softmax over each set, on top of a model's other scores."""

import lightgbm
import numpy as np
import torch

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.fit.batches import Batches
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.fit.stopping import Observer, Stopping
from choicerank.training.models.base import ChoiceModel
from choicerank.training.models.forest import Forest
from choicerank.training.objective import Objective

_MAX_CELLS = 100_000_000  # of the table that LightGBM is given; beyond it, a sample of the sets
_MAX_DUMMIES = 128
_TREES_A_CHECK = 10
_LOGIT_SHARE = 0.5  # half of the logit leaves the trees a signal to find its shape in
_PARAMETERS = {
    "objective": "none",
    "extra_trees": True,  # random thresholds: much the best regulariser on small data
    "feature_fraction": 0.5,
    "lambda_l2": 8,
    "min_data_in_leaf": 5,
    "min_sum_hessian_in_leaf": 0.3,
    "max_bin": 127,
    "bin_construct_sample_cnt": 50_000,
    "use_missing": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class Table:
    """Some sets as LightGBM takes them, with each member's starting scores."""

    def __init__(self, model: ChoiceModel, forest: Forest, batches: Batches, places: Array) -> None:
        rows = batches.rows_of(places)
        at, count = np.cumsum(rows, dtype=np.int32) - 1, int(rows.sum())
        self.objective = Objective.of_sizes(batches.objective.targets[rows], batches.sizes[places])
        self.trends = model.shape.trends
        width = forest.columns(batches.take(places[:1]).features).shape[-1]
        self.columns = np.empty((count, width), np.float32)
        self.start = np.empty((model.shape.members, count))
        for batch in batches.in_order(places):
            self.columns[at[batch.rows]] = forest.columns(batch.features, batch.mask)[batch.mask]
            self.start[:, at[batch.rows]] = batch.scores(model)[:, batch.mask]


class Member:
    """One booster, which learns from the sets that `learns` marks among the table's."""

    def __init__(self, table: Table, member: int, learns: Array, **parameters: object) -> None:
        sizes = table.objective.sizes
        rows = np.repeat(learns, sizes)
        targets, columns = table.objective.targets[rows].astype(float), table.columns[rows]
        self._objective = Objective.of_sizes(targets, sizes[learns])
        self._start = table.start[member, rows]
        constraints = [0] * (columns.shape[1] - table.trends) + [1] * table.trends
        parameters = _PARAMETERS | {"monotone_constraints": constraints} | parameters
        self.booster: lightgbm.Booster | None = None
        if len(columns) and np.ptp(columns, 0).any():  # else there is nothing to split on
            dataset = lightgbm.Dataset(columns, targets, params=parameters)
            self.booster = lightgbm.Booster(parameters, dataset)
        self.nll = 0.0

    def grow(self, trees: int, rows: Array | None = None) -> Array | float:
        """Gives what the new trees add to the scores of `rows`."""
        assert self.booster
        grown = self.booster.current_iteration()
        for _ in range(trees):
            self.booster.update(fobj=self._derivatives)
        if rows is None or not len(rows) or self.booster.current_iteration() == grown:
            return 0.0
        return np.asarray(self.booster.predict(rows, grown, num_threads=1))

    def first(self, trees: int) -> lightgbm.Booster:
        """With so many trees, and without its data."""
        assert self.booster
        return lightgbm.Booster(model_str=self.booster.model_to_string(num_iteration=trees))

    def _derivatives(self, scores: Array, _: lightgbm.Dataset) -> tuple[Array, Array]:
        slope = self._objective.slope(self._start + scores)
        self.nll = slope.loss / self._objective.total
        return slope.gradient, slope.curvature


def _bare_forest(problem: Problem) -> Forest:
    """With its columns chosen, and no trees yet."""
    shape, batches = problem.shape, problem.batches
    sample = list(batches.in_order(batches.sample(40_000, problem.seed)))
    levels = torch.cat([batch.features.levels[batch.mask] for batch in sample])
    seen = levels.flatten().bincount(minlength=shape.levels)
    commonest = seen.argsort(descending=True, stable=True)[:_MAX_DUMMIES]
    dummies = torch.arange(shape.levels)[:, None] == commonest[seen[commonest] >= 20]
    forest = Forest(shape.numbers - shape.ramps, dummies.float())
    # The set's mean of a level's column says which kinds of alternative are on offer.
    own = (forest.own_columns(batch.features) for batch in sample)
    varies = torch.stack([(each != each[:, :1]).any(1).any(0) for each in own]).any(0)
    varies[len(problem.featurizer.transform.scaled) : forest.numbers] = False
    forest.averaged = varies.nonzero()[:, 0]
    return forest


def _affordable_sets(forest: Forest, batches: Batches, seed: int) -> Array:
    width = forest.columns(batches.take(np.arange(1)).features).shape[-1]
    return batches.sample(_MAX_CELLS / width, seed)


@torch.no_grad()
def fit_trees(model: ChoiceModel, problem: Problem, observer: Observer | None) -> Fitted:
    forest = _bare_forest(problem)
    members = _members(model, forest, problem, problem.folds.held_out)
    validation = Table(model, forest, problem.validation, np.arange(len(problem.validator)))
    validator = np.repeat(problem.validator, problem.validation.sizes)
    parts = [validation.columns[validator == at] for at in range(len(members))]
    scores = validation.start[validator, np.arange(len(validator))]
    stopping, train_curve, trees = Stopping(observer), [], 0
    most = _TREES_A_CHECK * model.settings.max_epochs * all(each.booster for each in members)
    while True:
        if stopping.is_best(nll := problem.nll(scores)):
            best = Fitted(model=model, scores=scores.copy(), nll=nll, steps=trees)
        if stopping.done or trees >= most:
            break
        for at, (member, part) in enumerate(zip(members, parts, strict=True)):
            scores[validator == at] += member.grow(_TREES_A_CHECK, part)
        trees += _TREES_A_CHECK
        train_curve.append(float(np.mean([member.nll for member in members])))
    best.train_curve, best.validation_curve = train_curve, stopping.curve[1:]
    _plant(model, forest, members, best.steps)
    return best


@torch.no_grad()
def refit_trees(model: ChoiceModel, problem: Problem, trees: int) -> ChoiceModel:
    """On the validation sets too, with as many trees as validation found best."""
    forest = _bare_forest(problem)
    members = _members(model, forest, problem, np.zeros_like(problem.folds.held_out))
    for member in members if trees else ():
        member.grow(trees)
    _plant(model, forest, members, trees)
    return model


def _plant(model: ChoiceModel, forest: Forest, members: list[Member], trees: int) -> None:
    if trees:
        model.forest = forest.with_trees([member.first(trees) for member in members])
        model.form = "trees"
    model.eval()


def _members(model: ChoiceModel, forest: Forest, problem: Problem, held_out: Array) -> list[Member]:
    for part in (model.linear.numbers, model.linear.trends, model.linear.levels):
        part.mul_(_LOGIT_SHARE)
    places = _affordable_sets(forest, problem.batches, problem.seed)
    table, settings = Table(model, forest, problem.batches, places), model.settings
    chosen = {"num_leaves": settings.leaves, "learning_rate": settings.learning_rate}
    return [
        Member(table, member, ~held[places], seed=problem.seed + member, **chosen)
        for member, held in enumerate(held_out)
    ]
