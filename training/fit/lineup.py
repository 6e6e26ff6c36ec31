"""Fitting all of a release's models, and choosing its default on validation data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import torch
from torch import distributed

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.dataset.split import Splitter
from choicerank.training.fit.blending import Blend, fit_blend
from choicerank.training.fit.cost import Costs
from choicerank.training.fit.linear import fit_linear
from choicerank.training.fit.model import Fitter
from choicerank.training.fit.problem import Fitted, Problem
from choicerank.training.fit.tuning import tune
from choicerank.training.models import BLEND, MODELS
from choicerank.training.options import Options

SMALL_ROWS = 100_000  # up to here, each model is an ensemble that is validated out of fold
MEMBERS = 5
_CLEAR_LEAD = 2.0  # standard errors
_WORTH_A_PROCESS = 3000  # rows; with fewer, starting a process takes longer than the fit

# Hears what is being done, and the share of the models that are fitted.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Lineup:
    problem: Problem
    fitted: dict[str, Fitted]
    blend: Blend | None
    costs: dict[str, float]  # in costs of a 2 × 64 PCMC-Net
    default: str

    def validation_nll(self, name: str) -> float:
        return (self.blend if self.blend and name == BLEND else self.fitted[name]).nll


def fit_lineup(
    data: ChoiceSets,
    sets: Array,
    splitter: Splitter,
    options: Options,
    studies: Path,
    progress: Progress,
) -> Lineup:
    small = data.sizes(sets).sum() <= SMALL_ROWS
    folds = splitter.folds(sets, MEMBERS if small and not options.published else 1)
    progress("features", 0)
    problem = Problem(data, folds, published=options.published, seed=options.seed)
    progress("mnl", 0)
    logit, start = fit_linear(problem, options.settings_of("mnl", problem.shape))
    others = [name for name in options.names() if name not in ("mnl", BLEND)]
    done = {"mnl": logit} | dict(
        _fit_each(Fitter(problem, start, options.device), others, options, studies, progress)
    )
    fitted = {name: done[name] for name in options.names() if name in done}

    meter = Costs(problem)
    own = {name: meter.own(each.model) for name, each in fitted.items()}
    blend = None
    if BLEND in options.names():
        scores = {name: each.scores for name, each in fitted.items()}
        budget = options.latency_budget * meter.reference - meter.shared
        blend = fit_blend(problem.validation, scores, own, budget)
        own[BLEND] = sum(own[name] for name in blend.weights)
    costs = {name: (meter.shared + cost) / meter.reference for name, cost in own.items()}
    every: dict[str, Fitted | Blend] = {**fitted, **({BLEND: blend} if blend else {})}
    affordable = {name: every[name] for name in costs if costs[name] <= options.latency_budget}
    default = _best(affordable, problem) if affordable else min(costs, key=costs.__getitem__)
    return Lineup(problem, fitted, blend, costs, default)


def _best(candidates: dict[str, Fitted | Blend], problem: Problem) -> str:
    """On little data one of many models beats the logit by luck, and then does worse in use."""
    best, logit = min(candidates, key=lambda name: candidates[name].nll), candidates.get("mnl")
    if logit and problem.validation.lead(candidates[best].scores, logit.scores) < _CLEAR_LEAD:
        return "mnl"
    return best


def _fit_each(
    fitter: Fitter, names: list[str], options: Options, studies: Path, progress: Progress
) -> Iterator[tuple[str, Fitted]]:
    """Small data keeps a core busy with each model; large data keeps all busy with one."""
    rows = len(fitter.problem.batches.counts)
    alone = options.device == "cpu" and not distributed.is_initialized()
    workers = (
        min(len(names), torch.get_num_threads())
        if alone and _WORTH_A_PROCESS < rows <= SMALL_ROWS
        else 1
    )
    if workers <= 1:
        for at, name in enumerate(names):
            say = partial(_say, progress, at / len(names))
            yield _fit(fitter, name, options, studies, say)
        return
    # The dearest start first, so that the workers end together.
    left = sorted(names, key=lambda name: -len(MODELS[name].searched))
    progress(", ".join(left), 0)
    jobs = [joblib.delayed(_fit)(fitter, name, options, studies, lambda _: None) for name in left]
    with joblib.parallel_config("loky", inner_max_num_threads=torch.get_num_threads() // workers):
        for name, fitted in joblib.Parallel(
            workers, return_as="generator_unordered", max_nbytes=None
        )(jobs):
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
        return name, tune(
            fitter,
            name,
            settings,
            options.tune,
            studies,
            lambda trial: say(f"{name}, trial {trial}"),
        )
    return name, fitter.fit(name, settings, lambda _, nll: say(f"{name}, NLL {nll:.4f}"))
