"""A release's accuracy on labelled sets, scored as the service scores them."""

from typing import Unpack

import numpy as np

from choicerank.service.scoring.engine.model import Model, softmax
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.metrics import Outcomes, summarise
from choicerank.training.predict import choices_for
from choicerank.training.tables.files import DialectOptions, Source

Metrics = dict[str, dict[str, float]]


def as_displayed(model: Model, data: ChoiceSets, sets: Array) -> Array:
    """The probability of each row of the sets, with the pull of its display rank put back."""
    probabilities, pull = np.empty(len(data.counts)), np.array(model.entry.position_pull)
    for batch in data.by_size(sets):
        rows, _ = data.grid(batch)
        scored = model.score_sets(data.matrices(batch))
        if data.positions is not None and len(pull):
            ranks = np.minimum(data.positions[rows].astype(int), len(pull))
            scored = softmax(np.log(scored + np.finfo(float).tiny) + pull[ranks - 1])
        probabilities[rows] = scored
    return probabilities[data.rows(sets)]


def baseline_metrics(outcomes: Outcomes) -> Metrics:
    return {name: summarise(outcomes.score(*given)) for name, given in outcomes.baselines().items()}


def evaluate(
    release: Release, source: Source, **dialect: Unpack[DialectOptions]
) -> tuple[Metrics, list[str]]:
    """The metrics of each model and baseline, and notes on what was left out."""
    choices = choices_for(release, source, labelled=True, **dialect)
    data, sets = choices.encode(release.schema), np.arange(len(choices))
    outcomes, metrics, notes = Outcomes.of(data, sets), {}, list(choices.notes)
    for model in map(release.model, release.model_names()):
        if outcomes.sizes.max() > (model.max_alternatives or np.inf):
            notes.append(
                f"{model.name} is left out: it takes at most {model.max_alternatives} alternatives."
            )
        else:
            metrics[model.name] = summarise(outcomes.score(as_displayed(model, data, sets)))
    return metrics | baseline_metrics(outcomes), notes
