"""The spec and the example request of a prepared log."""

from typing import Any

import numpy as np

from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.sources.trivago.catalogue import FILES, TOTALS, Catalogue
from choicerank.service.scoring.sources.trivago.features import ABSOLUTE_TIMES, CATEGORIES, Columns
from choicerank.training.sources.trivago.log import Log
from choicerank.training.sources.trivago.table import ALTERNATIVE_ID, CHOICE, SET_ID

EXAMPLE_FILE = "request.json"

_SENT = ("price", "city", "platform", "device")


class Variation:
    """Which columns vary in the training period, and which have gaps."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, set[Any]]] = {"alternatives": {}, "context": {}}

    def watch(self, columns: Columns, training: Array) -> None:
        chosen = {"alternatives": np.repeat(training, columns.sizes), "context": training}
        for section, seen in self.values.items():
            for name, values in getattr(columns, section).items():
                seen.setdefault(name, set()).update(_telling(values[chosen[section]]))

    def constant(self) -> list[str]:
        sections = self.values.values()
        return [name for seen in sections for name, values in seen.items() if len(values) < 2]


def _telling(values: Array) -> set[Any]:
    """Enough of the values to tell whether they vary. A gap is None."""
    if values.dtype == object:
        return {value or None for value in set(values)}
    gaps = np.isnan(values)
    known = values[~gaps]
    return ({known.min(), known.max()} if len(known) else set()) | ({None} if gaps.any() else set())


def draft_spec(task: str, variation: Variation, test_from: int) -> dict[str, Any]:
    left_out = {*variation.constant(), *ABSOLUTE_TIMES}

    def section(seen: dict[str, set[Any]]) -> dict[str, list[str]]:
        names = [name for name in seen if name not in left_out]
        keys = {
            "numeric": [name for name in names if name not in CATEGORIES],
            "categorical": [name for name in names if name in CATEGORIES],
            # A later search may bring a derived feature its first gap, such as an unknown city.
            "optional": [name for name in names if name not in _SENT or None in seen[name]],
            "derived": [name for name in names if name not in _SENT],
        }
        return {key: listed for key, listed in keys.items() if listed}

    sections: dict[str, dict[str, Any]] = {n: section(seen) for n, seen in variation.values.items()}
    if "price" not in left_out:
        # Its ratios to other prices are features too, so no model could be monotone in it.
        sections["alternatives"] |= {"price": "price", "monotone": {"price": "none"}}
    return {
        "task": task,
        "source": "An action log; coordinates from GeoNames (CC BY 4.0)",
        "example": EXAMPLE_FILE,
        "data": {
            "set_id": SET_ID,
            "alternative_id": ALTERNATIVE_ID,
            "choice": CHOICE,
            "time": "timestamp",
            "test_from": test_from,
        },
        "history": {"format": "trivago", "files": list(FILES)},
        **sections,
    }


def draft_example(log: Log, catalogue: Catalogue) -> dict[str, Any]:
    """An invented visit to the most shown hotels: no user's actions reach the release."""
    most_shown = np.argsort(-catalogue.totals[1:, TOTALS.index("shown")], kind="stable")[:5]
    hotels = [catalogue.names.hotels[at] for at in most_shown]
    start = catalogue.names.frozen_at
    context = {name: log.commonest(name) for name in ("city", "platform", "device")}
    looked_at = hotels[len(hotels) // 2]
    actions = [
        ("search for destination", context["city"]),
        ("interaction item image", looked_at),
        ("interaction item info", looked_at),
    ]
    return {
        "context": {"timestamp": start + 60, "session_id": "visit-1", **context},
        "alternatives": [
            {"id": hotel, "price": price}
            for hotel, price in zip(hotels, (120, 85, 99, 64, 150), strict=False)
        ],
        "history": [
            {
                "session_id": "visit-1",
                "timestamp": start + 15 * step,
                "step": step,
                "action_type": action_type,
                "reference": reference,
                "city": context["city"],
            }
            for step, (action_type, reference) in enumerate(actions, start=1)
        ],
    }
