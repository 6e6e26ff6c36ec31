from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from choicerank.service.scoring.release.store import DEFAULT_STORE, Store
from choicerank.training import train as training
from choicerank.training.options import Options
from choicerank.training.pipeline import TrainingResult
from choicerank.training.spec import load_spec
from choicerank.training.tables.files import Source


def train(
    spec: Path | str | Mapping[str, Any],
    *,
    data: Source | None = None,
    store: Path | str = DEFAULT_STORE,
    models: Sequence[str] | None = None,
    preset: str = "default",
    seed: int = 0,
    test_share: float = 0.2,
    folds: int | None = None,
    tune: int = 0,
    latency_budget: float = 2.0,
    device: str = "cpu",
    max_epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> TrainingResult | None:
    """Fit the models of a spec, and publish them as the next release of its task.

    `spec` is a TOML file or the same keys in a dict, and `data` a file or DataFrame to use in
    place of its path. Under `torchrun`, all processes but the first give None.
    """
    options = Options(
        models=models.replace(",", " ").lower().split() if isinstance(models, str) else models,
        preset=preset,
        seed=seed,
        test_share=test_share,
        folds=folds,
        tune=tune,
        latency_budget=latency_budget,
        device=device,
        max_epochs=max_epochs,
        settings={} if settings is None else settings,
    )
    return training.train(load_spec(spec), data, options, Store(store), show_progress=progress)
