"""The accuracy peer: the best on validation of bagged LightGBM and bagged CatBoost.

Each gets what our models get: the same folds, stopping together at the best out-of-fold NLL, a
softmax temperature, features of each offer's standing in its set, and the display position.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from scipy.optimize import minimize_scalar

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Folds
from choicerank.training.objective import Objective

_TREES_A_CHECK, _MOST_TREES, _PATIENCE = 10, 1500, 50
_FEW_LEVELS = 12
_SHALLOW = {"num_leaves": 7, "min_data_in_leaf": 20, "feature_fraction": 0.5, "lambda_l2": 10}
_DEEP = {"num_leaves": 31, "min_data_in_leaf": 20, "feature_fraction": 0.5, "lambda_l2": 10}
# As our own trees have it.
_RANDOM = _DEEP | {"extra_trees": True, "min_data_in_leaf": 5, "min_sum_hessian_in_leaf": 0.3}


class Design:
    """Every column as it is, and for an alternative's numbers their standing within the set."""

    def __init__(self, data: ChoiceSets, sets: Array) -> None:
        rows, self.sizes = data.rows(sets), data.sizes(sets)
        self.objective = Objective.of_sizes(data.targets(sets).astype(np.float64), self.sizes)
        self.offsets = self.objective.offsets
        values = [column[rows].astype(np.float64) for column in data.alternative_columns]
        values += [np.repeat(c[sets], self.sizes).astype(np.float64) for c in data.context_columns]
        at = data.schema.columns()
        self.categorical = [at[f.name][0] for f in data.schema.features if f.kind == "categorical"]
        dates = [values[at[f.name][0]] for f in data.schema.features if f.kind == "date"]
        values += [date % 7 for date in dates]
        values += [later - date for k, date in enumerate(dates) for later in dates[k + 1 :]]
        for feature in data.schema.alternatives:
            if feature.kind == "numeric":
                values += self._standing(values[at[feature.name][0]])
            elif feature.kind == "categorical" and len(feature.levels) <= _FEW_LEVELS:
                for code in range(1, len(feature.levels) + 1):  # which kinds are on offer
                    on_offer = self.objective.by_set(1.0 * (values[at[feature.name][0]] == code))
                    values.append(np.repeat(on_offer / self.sizes, self.sizes))
        values.append(np.repeat(self.sizes, self.sizes))
        if data.positions is not None:  # our models' pull is part of their held-out scores too
            values.append(data.positions[rows])
        self.matrix = np.column_stack(values).astype(np.float32)

    def _standing(self, values: Array) -> list[Array]:
        def over_set(operation: np.ufunc, of: Array) -> Array:
            return np.repeat(operation.reduceat(of, self.offsets[:-1]), self.sizes)

        known = np.maximum(over_set(np.add, 1.0 * ~np.isnan(values)), 1)
        centred = values - over_set(np.add, np.nan_to_num(values)) / known
        spread = np.sqrt(over_set(np.add, np.nan_to_num(centred) ** 2) / known)
        lowest = over_set(np.fmin, values)
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        keys = owner * len(values) + np.unique(values, return_inverse=True)[1]
        rank = np.searchsorted(np.sort(keys), keys) - self.offsets[owner]
        return [centred / (spread + 1e-9), values - lowest, values / (np.abs(lowest) + 1e-9), rank]


class Bag(NamedTuple):
    """Each member's scores after so many trees, on any design."""

    members: list[Callable[[Design, int], Array]]
    trees: int
    scale: float
    nll: float


def fit_peer(data: ChoiceSets, folds: Folds, seed: int) -> tuple[str, Callable[[Array], Array]]:
    """The winner's name, and a function from sets to their rows' probabilities."""
    parts = [(Design(data, folds.sets[~h]), Design(data, folds.sets[h])) for h in folds.held_out]
    recipes = {"shallow": _SHALLOW, "deep": _DEEP, "random": _RANDOM}
    bags = {"CatBoost": _catboost(parts, seed)}  # first, so that a missing package shows at once
    bags |= {
        f"LightGBM {objective}, {name}": _lightgbm(parts, objective, recipe | {"seed": seed})
        for objective in ("softmax", "lambdarank")
        for name, recipe in recipes.items()
    }
    winner = min(bags, key=lambda name: bags[name].nll)

    def probabilities(sets: Array) -> Array:
        design, bag = Design(data, sets), bags[winner]
        scores = np.mean([member(design, bag.trees) for member in bag.members], 0)
        return np.exp(design.objective.log_probabilities(bag.scale * scores))

    return winner, probabilities


def _temperature(checks: list[Design], scores: list[Array]) -> tuple[float, float]:
    """The least NLL out of fold, and the scale of the scores that gives it."""
    objective = Objective.of_sizes(
        np.concatenate([each.objective.targets for each in checks]),
        np.concatenate([each.sizes for each in checks]),
    )
    joined = np.concatenate(scores)
    found = minimize_scalar(
        lambda log: objective.nll(np.exp(log) * joined),
        bounds=(-3, 4),
        method="bounded",
        options={"xatol": 1e-2},
    )
    return float(found.fun), float(np.exp(found.x))


def _lightgbm(parts: list[tuple[Design, Design]], objective: str, recipe: dict[str, Any]) -> Bag:
    is_softmax = objective == "softmax"
    parameters = recipe | {"objective": "none" if is_softmax else objective, "learning_rate": 0.1}
    parameters |= {"verbose": -1, "num_threads": 1, "max_bin": 127, "force_col_wise": True}
    fits, checks = (list(each) for each in zip(*parts, strict=True))
    boosters = [lightgbm.Booster(parameters, _dataset(each, parameters)) for each in fits]
    scores, trees, best = [np.zeros(len(each.matrix)) for each in checks], 0, (np.inf, 1.0, 0)
    while trees < min(best[2] + _PATIENCE, _MOST_TREES):
        for booster, fit, check, score in zip(boosters, fits, checks, scores, strict=True):
            for _ in range(_TREES_A_CHECK):
                booster.update(fobj=partial(_derivatives, fit) if is_softmax else None)
            score += booster.predict(check.matrix, trees, _TREES_A_CHECK, num_threads=1)
        trees += _TREES_A_CHECK
        best = min(best, (*_temperature(checks, scores), trees))
    return Bag([partial(_lightgbm_scores, each) for each in boosters], best[2], best[1], best[0])


def _dataset(design: Design, parameters: dict[str, Any]) -> lightgbm.Dataset:
    labels = (design.objective.targets > 0).astype(int)
    columns: dict[str, Any] = {"categorical_feature": design.categorical, "params": parameters}
    return lightgbm.Dataset(design.matrix, labels, group=design.sizes, **columns)


def _derivatives(design: Design, scores: Array, _: lightgbm.Dataset) -> tuple[Array, Array]:
    slope = design.objective.slope(scores)
    return slope.gradient, slope.curvature


def _lightgbm_scores(booster: lightgbm.Booster, design: Design, trees: int) -> Array:
    return np.asarray(booster.predict(design.matrix, num_iteration=trees, num_threads=1))


def _catboost(parts: list[tuple[Design, Design]], seed: int) -> Bag:
    from catboost import CatBoost

    parameters = {
        "loss_function": "QuerySoftMax",
        "learning_rate": 0.08,
        "iterations": _MOST_TREES,
        "rsm": 0.5,
        "border_count": 127,
        "one_hot_max_size": 255,
        "random_seed": seed,
        "thread_count": 1,
        "allow_writing_files": False,
        "use_best_model": False,
        "early_stopping_rounds": _PATIENCE,
    }
    models = [
        CatBoost(parameters).fit(_pool(fit), eval_set=_pool(check), verbose=False)
        for fit, check in parts
    ]
    members = [partial(_catboost_scores, each) for each in models]
    checks = [check for _, check in parts]

    def tried(trees: int) -> tuple[float, float, int]:
        scores = [member(check, trees) for member, check in zip(members, checks, strict=True)]
        return *_temperature(checks, scores), trees

    longest = max(each.tree_count_ for each in models)
    nll, scale, trees = min(tried(int(each)) for each in np.linspace(longest / 4, longest, 7))
    return Bag(list(members), trees, scale, nll)


def _pool(design: Design) -> Any:
    import pandas as pd
    from catboost import Pool

    table = pd.DataFrame(design.matrix).astype(dict.fromkeys(design.categorical, int))
    groups = np.repeat(np.arange(len(design.sizes)), design.sizes)
    return Pool(table, design.objective.targets, design.categorical, group_id=groups)


def _catboost_scores(model: Any, design: Design, trees: int) -> Array:
    last = min(trees, model.tree_count_)
    return np.asarray(model.predict(_pool(design), ntree_end=last, thread_count=1))
