from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from choicerank.service.scoring.release.store import DEFAULT_STORE, open_store
from choicerank.training import train as training
from choicerank.training.options import Options
from choicerank.training.pipeline import TrainingResult
from choicerank.training.spec import load_spec
from choicerank.training.tables.files import Source


def train(
    spec: Path | str | Mapping[str, Any],
    *,
    data: Source | None = None,
    outcomes: Source | None = None,
    store: Path | str = DEFAULT_STORE,
    models: Sequence[str] | None = None,
    preset: str = "default",
    seed: int = 0,
    test_share: float = 0.2,
    folds: int | None = None,
    tune: int = 0,
    latency_budget: float | None = None,
    device: str = "cpu",
    max_epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> TrainingResult | None:
    """Fit the models of a spec, and publish them as the next release of its task.

    Args:
        spec: The path of a TOML file, or the same keys in a dict.
        data: A file or DataFrame to use in place of the spec's `data.path`.
        outcomes: A file or DataFrame to use in place of the spec's `outcomes.path`.
        store: A folder, or `s3://bucket/prefix`.
        models: The names of those to fit, such as `["mnl", "pcmc"]`. By default, all.
        preset: `"default"`, or `"published"` for the papers' forms.
        seed: The same seed and data give the same release.
        test_share: The share of sets to hold out for testing, from 0 to 0.5.
        folds: Cross-validate with so many folds instead, and then fit on all sets.
        tune: The trials of Bayesian search for each model.
        latency_budget: The most that a request to the default model may cost, against one to a
            distilled network. By default 1.5, or no limit if `distilled` is not fitted.
        device: Where the networks train, such as `"cuda"`.
        max_epochs: Stop each model by this epoch at the latest.
        settings: Overrides for every model, such as `{"width": 64}`.
        progress: Whether to show progress on standard error.

    Returns:
        The release and its held-out metrics. Under `torchrun`, None in all processes but the first.

    Raises:
        InputError: If the spec, the data or an option is wrong.
        ReleaseError: If the release cannot be written, in which case nothing was published.
    """
    options = Options(
        models=models,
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
    return training.train(
        load_spec(spec), data, outcomes, options, open_store(store), show_progress=progress
    )
