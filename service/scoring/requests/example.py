"""A request that works, for the docs and the page. It holds no row of the training data."""

import copy
from datetime import date, timedelta
from typing import Any

from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature

_OFFERS = "ABC"


def example_request(release: Release) -> dict[str, Any]:
    """The spec's own example, or else one made of quartiles and the commonest levels."""
    schema = release.schema.sent
    if schema.example:
        return copy.deepcopy(schema.example)
    context = {each.name: _typical(each, 0) for each in schema.context}
    sent = schema.alternatives
    # Each feature starts its cycle at another offer, so that no offer is the best at everything.
    alternatives = [
        {"id": id_} | {each.name: _typical(each, offer + at) for at, each in enumerate(sent)}
        for offer, id_ in enumerate(_OFFERS)
    ]
    return {"context": context, "alternatives": alternatives}


def _typical(feature: Feature, turn: int) -> Any:
    turn %= len(_OFFERS)
    if feature.kind == "item":
        return f"{feature.name}-{turn + 1}"
    if feature.kind in ("categorical", "list"):
        levels = [level for level in feature.levels if level] or ["other"]
        return levels[: turn + 1] if feature.kind == "list" else levels[turn % len(levels)]
    summary = feature.summary
    value = (summary.median, summary.low, summary.high)[turn] if summary else 0.0
    if feature.kind == "date":
        return (date(1970, 1, 1) + timedelta(days=value)).isoformat()
    return round(value) if summary and summary.whole else float(f"{value:.6g}")
