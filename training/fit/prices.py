"""The limits of the prices that training saw."""

import numpy as np

from choicerank.service.scoring.engine.prices import PriceLimits, median_price
from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.dataset.sets import ChoiceSets
from choicerank.training.fit.scaling import wild

_LEAST_OUTLIER_RATIO = 3.0
_MARGIN = 1.5  # over the dearest choices, since a few thousand do not show the dearest of all


def fit_price_limits(data: ChoiceSets, sets: Array, *, constrained: bool) -> PriceLimits | None:
    """`constrained` says whether the models keep to a monotone price."""
    schema = data.schema
    if schema.price is None:
        return None
    column = schema.columns()[schema.price].start
    prices = data.alternative_columns[column]
    seen = prices[data.rows(sets)].astype(float)
    positive, lowest = seen[seen > 0], float(np.nanmin(seen, initial=np.finfo(float).max))
    feature = next(each for each in schema.alternatives if each.name == schema.price)
    if not (constrained and feature.monotone == "decreasing" and len(positive)):
        return PriceLimits(column=column, lowest=lowest)
    chosen_ratios = []
    for batch in data.by_size(sets):
        rows, _ = data.grid(batch)
        offered = np.fmax(prices[rows].astype(float), positive.min())
        ratios = offered / np.array(list(map(median_price, offered)))[:, None]
        chosen_ratios.append(ratios[data.counts[rows] > 0])
    dearest_choices = float(np.quantile(np.concatenate(chosen_ratios), 0.995))
    return PriceLimits(
        column=column,
        lowest=lowest,
        lowest_positive=float(positive.min()),
        highest=float(positive[~wild(positive)].max()),
        outlier_ratio=max(_LEAST_OUTLIER_RATIO, _MARGIN * dearest_choices),
    )
