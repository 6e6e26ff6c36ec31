"""Small tables of our own making, and what loading one gives."""

import numpy as np
import pandas as pd

from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec


def searches(count=60, size=4, seed=0):
    """Hotel searches in which cheap offers tend to win."""
    random = np.random.default_rng(seed)
    search = np.repeat(np.arange(count), size)
    price = random.uniform(50, 2500, count * size).round(2)
    utility = (random.gumbel(size=count * size) - price / 600).reshape(count, size)
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(search % 28, "D")
    return pd.DataFrame(
        {
            "search_id": [f"{each:03d}" for each in search],
            "offer": [f"H{each}" for each in np.tile(np.arange(size), count)],
            "booked": (utility == utility.max(1, keepdims=True)).ravel().astype(int),
            "price": price,
            "review": np.where(random.random(count * size) < 0.2, np.nan, price % 5).round(1),
            "chain": random.choice(["NA", "Ibis", "Mövenpick"], count * size),
            "extras": random.choice(["wifi|pool", "wifi", "spa|wifi", "spa|pool"], count * size),
            "city": np.array(["Zürich", "Nice, France", "Oslo"])[search % 3],
            "check_in": days.strftime("%Y-%m-%d"),
        }
    )


def spec_keys(**data):
    return {
        "task": "hotels",
        "data": {"set_id": "search_id", "alternative_id": "offer", "choice": "booked"} | data,
        "alternatives": {
            "numeric": ["price", "review"],
            "categorical": ["chain"],
            "lists": {"extras": "|"},
        },
        "context": {"categorical": ["city"], "dates": ["check_in"]},
    }


def load(table, **data):
    return load_choices(load_spec(spec_keys(**data)), table)


def encoded(choices):
    return choices.encode(choices.fit_schema(np.arange(len(choices))))


def contents(choices):
    """All that training would see, in a form that compares with ==."""
    sets = encoded(choices)
    matrices = np.nan_to_num(sets.matrices(np.arange(len(sets))), nan=-999)
    ids = choices.set_ids.tolist(), choices.alternative_ids.tolist()
    return sets.schema, matrices.tolist(), sets.counts.tolist(), ids, choices.fingerprint
