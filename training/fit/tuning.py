"""Bayesian search of a model's settings, on validation NLL."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from choicerank.training.fit.model import Fitter
from choicerank.training.fit.problem import Fitted
from choicerank.training.models.settings import Settings

SPACE: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(2e-4, 0.2, log=True),
    "batch_size": CategoricalDistribution([None, 16, 64, 256]),
    "weight_decay": FloatDistribution(0, 2),
    "input_dropout": FloatDistribution(0, 0.5),
    "dropout": FloatDistribution(0, 0.5),
    "layers": IntDistribution(1, 3),
    "width": CategoricalDistribution([8, 16, 32, 64, 128, 200]),
    "heads": CategoricalDistribution([1, 2, 4]),
    "activation": CategoricalDistribution(["relu", "leaky_relu", "sigmoid", "tanh"]),
    "rank": CategoricalDistribution([2, 4, 8, 16]),
    "leaves": IntDistribution(4, 128, log=True),
}


def tune(
    fitter: Fitter,
    name: str,
    settings: Settings,
    trials: int,
    folder: Path,
    on_trial: Callable[[int], None],
) -> Fitted:
    """Finished trials are kept in `folder`, so an interrupted search goes on where it was."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    folder.mkdir(parents=True, exist_ok=True)
    journal = JournalFileBackend(str(folder / f"{name}.log"))
    study = optuna.create_study(
        study_name=name,
        storage=optuna.storages.JournalStorage(journal),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
        load_if_exists=True,
    )
    space = {key: SPACE[key] for key in fitter.problem.preset.models[name].searched}
    finished = len(study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED)))
    for number in range(finished, trials):
        on_trial(number + 1)
        if not number:  # the search starts from the preset, so it cannot end worse on validation
            study.enqueue_trial({key: asdict(settings)[key] for key in space})
        # Seeded by the trial, so that a resumed search is the one that was interrupted.
        study.sampler = optuna.samplers.TPESampler(
            seed=fitter.problem.seed + number, n_startup_trials=5, constant_liar=False
        )
        _run(study, study.ask(space), fitter, name, settings)
    best: dict[str, Any] = study.best_params
    fitted = fitter.fit(name, replace(settings, **best))
    fitted.model = fitter.refit(name, fitted)
    return fitted


def _run(
    study: optuna.Study, trial: optuna.Trial, fitter: Fitter, name: str, settings: Settings
) -> None:
    def observe(check: int, nll: float) -> None:
        trial.report(nll, check)
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        study.tell(trial, fitter.fit(name, replace(settings, **trial.params), observe).nll)
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
