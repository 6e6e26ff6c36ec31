"""Fitting all of a release's models, and choosing its default on validation data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import joblib
from torch import distributed

from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Folds
from choicerank.training.fit import cost
from choicerank.training.fit.blending import Blend, fit_blend
from choicerank.training.fit.distilling import distil
from choicerank.training.fit.linear import fit_linear
from choicerank.training.fit.model import Fitter
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.models import BLEND, DISTILLED
from choicerank.training.objective import standard_score
from choicerank.training.options import Options
from choicerank.training.parallel import side_by_side

SMALL_ROWS = 100_000  # up to here, each model is an ensemble that is validated out of fold
_WORTH = 0.01  # of the NLL, which a model must gain to be worth a request's cost again
_CLEAR_LEAD = 2.0  # standard errors
_WORTH_A_PROCESS = 3000  # rows; with fewer, starting a process takes longer than the fit
_MOST_ROWS_SHARED = 3_000_000  # with more, workers' tables would not fit in memory side by side

# Hears what is being done, and the share of the models that are fitted.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Lineup:
    problem: Problem
    fitted: dict[str, Fitted]
    blend: Blend | None
    costs: dict[str, float]  # of a request, against one that a distilled network scores
    workers: int  # the processes that fitted it, which are still there to export it
    default: str

    def validated(self, name: str) -> Fitted | Blend:
        return self.blend if self.blend and name == BLEND else self.fitted[name]


def fit_lineup(
    data: ChoiceSets, folds: Folds, options: Options, studies: Path, progress: Progress
) -> Lineup:
    names, preset = options.names(), options.recipe
    progress("features", 0)
    problem = Problem(data, folds, preset, options.seed)
    progress("mnl", 0)
    logit, start = fit_linear(problem, options.settings_of("mnl", problem.shape))
    others = [name for name in names if name in preset.models and name != "mnl"]
    fitter = Fitter(problem, start, options.device)
    workers = _worker_count(problem, len(others), options.device)
    done = {"mnl": logit} | dict(_fit_each(fitter, others, workers, options, studies, progress))
    fitted = {name: done[name] for name in names if name in done}

    blend = fit_blend(problem.validation.objective, {n: f.scores for n, f in fitted.items()})
    if DISTILLED in names:
        progress(DISTILLED, 0.9)
        settings = options.settings_of(DISTILLED, problem.shape)
        fitted[DISTILLED] = distil(problem, start, blend, fitted, settings)
    own = {name: cost.own_cost(each.model) for name, each in fitted.items()}
    if BLEND in names:
        own[BLEND] = sum(own[name] for name in blend.weights)
    costs = {name: cost.relative(each, problem.shape) for name, each in own.items()}
    lineup = Lineup(problem, fitted, blend if BLEND in names else None, costs, workers, "")
    return replace(lineup, default=_default(lineup, options.budget))


def _default(lineup: Lineup, budget: float) -> str:
    """On little data one of many models beats the logit by luck, and then does worse in use."""
    costs, objective = lineup.costs, lineup.problem.validation.objective
    affordable = {name: lineup.validated(name) for name in costs if costs[name] <= budget}
    if not affordable:
        return min(costs, key=costs.__getitem__)
    best = min(affordable, key=lambda name: affordable[name].nll * (1 + _WORTH * costs[name]))
    if logit := affordable.get("mnl"):
        gains = objective.losses(logit.scores) - objective.losses(affordable[best].scores)
        return best if standard_score(gains) >= _CLEAR_LEAD else "mnl"
    return best


def _worker_count(problem: Problem, models: int, device: str) -> int:
    is_alone = device == "cpu" and not distributed.is_initialized()
    is_worth_it = is_alone and _WORTH_A_PROCESS < problem.batches.row_count <= _MOST_ROWS_SHARED
    return max(1, min(models, joblib.cpu_count())) if is_worth_it else 1


def _fit_each(
    fitter: Fitter,
    names: list[str],
    workers: int,
    options: Options,
    studies: Path,
    progress: Progress,
) -> Iterator[tuple[str, Fitted]]:
    if workers <= 1:
        for at, name in enumerate(names):
            say = partial(_say, progress, at / len(names))
            yield _fit(fitter, name, options, studies, say)
        return
    left = names[::-1]  # the dearest start first, so that the workers end together
    progress(", ".join(left), 0)
    jobs = [partial(_fit, fitter, name, options, studies, lambda _: None) for name in left]
    for name, fitted in side_by_side(jobs, workers):
        left.remove(name)
        progress(", ".join(left), 1 - len(left) / len(names))
        yield name, fitted


def _say(progress: Progress, share: float, text: str) -> None:
    progress(text, share)


def _fit(
    fitter: Fitter, name: str, options: Options, studies: Path, say: Callable[[str], None]
) -> tuple[str, Fitted]:
    settings = options.settings_of(name, fitter.problem.shape)
    if options.tune:
        from choicerank.training.fit.tuning import tune  # Optuna is slow to import

        return name, tune(
            fitter,
            name,
            settings,
            options.tune,
            studies,
            lambda trial: say(f"{name}, trial {trial}"),
        )
    return name, fitter.fit(name, settings, lambda _, nll: say(f"{name}, NLL {nll:.4f}"))
