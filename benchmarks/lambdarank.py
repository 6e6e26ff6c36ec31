"""The accuracy peer: LightGBM LambdaRank, set up as a careful user would set it up."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import optuna
from scipy.optimize import minimize_scalar

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.fit.batches import log_softmax


class Design:
    """Every column as it is, and for an alternative's numbers their standing within the set."""

    def __init__(self, data: ChoiceSets, sets: Array) -> None:
        rows, self.sizes = data.rows(sets), data.sizes(sets)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        self.counts = data.counts[rows].astype(np.float64)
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

    def dataset(self, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            self.matrix,
            (self.counts > 0).astype(int),
            group=self.sizes,
            reference=reference,
            categorical_feature=self.categorical,
            params={"feature_pre_filter": False, "verbose": -1},
        )

    def temperature(self, scores: Array) -> tuple[float, float]:
        """The scale of the scores that gives the least NLL, and that NLL."""
        found = minimize_scalar(
            lambda log: -self.counts @ log_softmax(np.exp(log) * scores, self.offsets),
            bounds=(-3, 4),
            method="bounded",
            options={"xatol": 1e-3},
        )
        return float(np.exp(found.x)), float(found.fun / self.counts.sum())


def fit_lambdarank(
    data: ChoiceSets, train: Array, validation: Array, *, seed: int, trials: int = 30
) -> Callable[[Array], Array]:
    """Gives a function from sets to their rows' probabilities.

    Early stopping, the temperature and the search all go by validation NLL. LightGBM's
    defaults compete with the search's trials.
    """
    fitting, checking = Design(data, train), Design(data, validation)
    dataset = fitting.dataset()
    fitted: list[tuple[float, float, int, lightgbm.Booster]] = []

    def fit(settings: dict[str, Any]) -> float:
        fixed = {"objective": "lambdarank", "verbose": -1, "num_threads": 1, "seed": seed}
        booster = lightgbm.Booster(fixed | settings | {"feature_pre_filter": False}, dataset)
        scores, trees, best = np.zeros(len(checking.counts)), 0, (np.inf, 1.0, 0)
        while trees < min(best[2] + 50, 2000):
            for _ in range(10):
                booster.update()
            scores += booster.predict(checking.matrix, trees, 10, num_threads=1)
            trees += 10
            scale, nll = checking.temperature(scores)
            best = min(best, (nll, scale, trees))
        if not fitted or best[0] < fitted[0][0]:
            fitted[:] = [(*best, booster)]
        return best[0]

    def trial(ask: optuna.Trial) -> float:
        return fit(
            {
                "learning_rate": ask.suggest_float("learning_rate", 0.03, 0.2, log=True),
                "num_leaves": ask.suggest_int("num_leaves", 4, 64, log=True),
                "min_data_in_leaf": ask.suggest_int("min_data_in_leaf", 5, 200, log=True),
                "feature_fraction": ask.suggest_float("feature_fraction", 0.3, 1.0),
                "bagging_fraction": ask.suggest_float("bagging_fraction", 0.5, 1.0),
                "bagging_freq": 1,
                "lambda_l2": ask.suggest_float("lambda_l2", 1e-3, 100, log=True),
                "lambdarank_norm": ask.suggest_categorical("lambdarank_norm", [True, False]),
            }
        )

    fit({})
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(trial, trials)
    _, scale, trees, booster = fitted[0]

    def probabilities(sets: Array) -> Array:
        design = Design(data, sets)
        scores = booster.predict(design.matrix, num_iteration=trees, num_threads=1)
        return np.exp(log_softmax(scale * np.asarray(scores), design.offsets))

    return probabilities
