"""A release's accuracy on labelled sets, scored as the service scores them."""

import numpy as np

from choicerank.service.scoring.release.loader import Release
from choicerank.training.dataset.seen import was_trained_on
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.metrics import Metrics, Outcomes, summarise
from choicerank.training.predict import as_displayed


def evaluate(release: Release, data: ChoiceSets) -> tuple[Metrics, list[str]]:
    """The metrics of each model and baseline, and notes on what they are of."""
    sets = data.booked(np.arange(len(data)))
    outcomes, metrics, notes = Outcomes.of(data, sets), {}, []
    for model in map(release.model, release.model_names()):
        if outcomes.sizes.max() > (model.max_alternatives or np.inf):
            notes.append(
                f"{model.name} is left out: it takes at most {model.max_alternatives} alternatives."
            )
        else:
            metrics[model.name] = summarise(outcomes.score(as_displayed(model, data, sets)))
    if (seen := was_trained_on(release, data)) is not None and (count := seen[sets].sum()):
        notes.append(f"It trained on {count:,} of these {len(sets):,} sets, which flatters it.")
    baselines = outcomes.baselines().items()
    return metrics | {name: summarise(outcomes.score(*given)) for name, given in baselines}, notes
