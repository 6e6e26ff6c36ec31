"""Why a model ranks a set as it does, found by scoring edited copies of the set.

Nothing here looks inside a model, so trees, networks and blends are explained alike.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from msgspec import to_builtins

from choicerank.service.scoring.decisions.counterfactuals import readable, typical
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.decisions.ranking import Arranger
from choicerank.service.scoring.engine.model import PROBABILITY_FLOOR, Model, Scored
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.errors import InputError, LimitError
from choicerank.service.scoring.release.schema import Schema
from choicerank.service.scoring.requests.parsing import to_json
from choicerank.service.scoring.requests.request import ChoiceSet, RequestReader

NOTE = (
    "These are shares among those who book one of these offers, not demand: "
    "nobody is modelled as leaving without booking."
)
DEMAND_NOTE = (
    "Shares are among those who book. The effect on conversion is as the log shows it: where "
    "prices followed demand there, it is understated."
)
DEFAULT_STEP = 0.05
MIN_STEP = 0.0001  # below this, single precision drowns the change
MAX_WORK = 150_000  # in alternatives scored; see `_work`

_ROWS_A_BATCH = 2048
_SHORT_SECONDS = 0.01
_TINY = np.finfo(float).tiny


def compare(
    models: Iterable[Model], choices: ChoiceSet, policy: Policy | None = None
) -> list[dict[str, Any]]:
    """Each model's ranking of one set, and where its time went."""
    results: list[dict[str, Any]] = []
    for model in models:
        try:
            scored = model.score(choices.matrix)
        except LimitError as error:  # a set too long for one model is none too long for the rest
            results.append({"model": model.name, "error": str(error)})
            continue
        if scored.network_seconds < _SHORT_SECONDS:
            # One short run times cold caches and other threads more than it times the model.
            again = (model.score(choices.matrix) for _ in range(3))
            scored = min(again, key=lambda each: each.network_seconds + each.solver_seconds)
        results.append(
            {
                "model": model.name,
                "runtime": model.runtime,
                "solver": model.entry.solver,
                "network_seconds": scored.network_seconds,
                "solver_seconds": scored.solver_seconds,
                **_page(model, choices, scored, policy),
            }
        )
    return results


def explain(
    model: Model,
    schema: Schema,
    reader: RequestReader,
    request: dict[str, Any],
    *,
    feature: str | None = None,
    step: float = DEFAULT_STEP,
    ids: Sequence[str | int] | None = None,
    max_work: float | None = MAX_WORK,
    request_bytes: int = 0,
) -> dict[str, Any]:
    """Feature effects, elasticities to `feature`, and diversion, for each offer in `ids`.

    `schema` is the release's; the reader's lacks the features that it derives from a history.
    By default `feature` is the price, and `ids` the request's `top_k` likeliest offers, or all.
    """
    request = reader.flat(to_json(request))
    choices = reader.convert(request)
    fields = [each.name for each in reader.schema.alternatives if each.kind == "numeric"]
    feature = schema.price if feature is None else feature
    if feature is not None and feature not in fields:
        known = ", ".join(fields) or "none"
        raise InputError(f"expected a numeric field of the alternatives ({known})", "feature")
    if not MIN_STEP <= step < 1:
        raise InputError(f"expected a fraction from {MIN_STEP} to below 1, such as 0.05", "step")

    size = len(choices.ids)
    subjects = None if ids is None else _rows_of(ids, choices)
    wanted = min(choices.top_k or size, size) if subjects is None else len(subjects)
    work = _work(model, schema, size, request_bytes)
    if max_work is not None and wanted * work > max_work:
        fit = int(max_work // work)
        advice = f"choose at most {fit} with `ids` or `top_k`" if fit else "send a smaller set"
        raise LimitError(
            f"explaining {wanted} of {size} with {model.name} is too much work: {advice}",
            "alternatives",
        )

    scored = model.score(choices.matrix)
    shares = _finite(scored.probabilities)
    if subjects is None:
        subjects = np.argsort(-shares, kind="stable")[:wanted].tolist()
    probe = _Probe(model, schema, reader, request, choices.ids, choices.matrix, shares)
    return {
        "model": model.name,
        "note": DEMAND_NOTE if model.demand else NOTE,
        "feature": feature,
        "step": step,
        **_page(model, choices, scored),
        **probe.conversion_elasticity("conversion_elasticity", range(size), feature, step),
        "explanations": [
            {
                "id": choices.ids[at],
                "probability": float(shares[at]),
                "features": probe.effects(at),
                "elasticity": probe.elasticity(at, feature, step) if feature else None,
                "removal": probe.removal(at),
            }
            for at in subjects
        ],
    }


@dataclass(frozen=True)
class _Probe:
    """Puts questions about one offer at a time to one model and set."""

    model: Model
    schema: Schema
    reader: RequestReader
    request: dict[str, Any]
    ids: Sequence[str | int]
    matrix: Array
    shares: Array

    def effects(self, at: int) -> list[dict[str, Any]]:
        """What the offer gains from each feature, against having its typical rival's value."""
        if len(self.ids) < 2:
            return []
        schema, rivals = self.schema, np.delete(self.matrix, at, axis=0)
        swaps = []
        for feature, span in zip(schema.alternatives, schema.columns().values(), strict=False):
            if feature.kind == "item":  # it counts through its record
                continue
            columns = slice(span.start, span.stop)
            own, usual = self.matrix[at, columns], typical(feature, rivals[:, columns])
            if not np.array_equal(own, usual, equal_nan=True):
                swaps.append((feature, columns, own, usual))
        swapped = self._score(self._swap(at, columns, usual) for _, columns, _, usual in swaps)
        effects: list[dict[str, Any]] = [
            {
                "name": feature.name,
                "value": readable(feature, own),
                "versus": readable(feature, usual),
                "effect": float(self.shares[at] - shares[at]),
                "log_odds": _log_odds(self.shares, at) - _log_odds(shares, at),
            }
            for (feature, _, own, usual), shares in zip(swaps, swapped, strict=True)
        ]
        return sorted(effects, key=lambda each: -abs(each["log_odds"]))

    def elasticity(self, at: int, feature: str, step: float) -> dict[str, Any] | None:
        """d ln(share) / d ln(value), centred: a one-sided 5% step would be off by a few percent."""
        offer = self.request["alternatives"][at]
        if offer.get(feature) is None:
            return None
        up, down = self._score(
            self._edit(at, offer | {feature: offer[feature] * (1 + change)})
            for change in (step, -step)
        )
        slopes = ((np.log(up + _TINY) - np.log(down + _TINY)) / (2 * step)).tolist()
        cross = [{"id": id_, "elasticity": slopes[row]} for row, id_ in enumerate(self.ids)]
        of_conversion = self.conversion_elasticity("conversion", [at], feature, step)
        return {"own": cross.pop(at)["elasticity"], "cross": cross} | of_conversion

    def conversion_elasticity(
        self, key: str, rows: Sequence[int], feature: str | None, step: float
    ) -> dict[str, float]:
        """To a change in these offers' values. There is none without a model of demand."""
        if not (self.model.demand and feature and rows):
            return {}
        logs = []
        for factor in 1 + step, 1 - step:
            offers = [dict(each) for each in self.request["alternatives"]]
            for offer in (offers[at] for at in rows if offers[at].get(feature) is not None):
                offer[feature] *= factor
            changed = self.reader.convert(self.request | {"alternatives": offers})
            page = Arranger(self.model).page(self.model.score(changed.matrix), changed.top_k)
            logs.append(np.log((page.conversion or 0) + _TINY))
        return {key: float(logs[0] - logs[1]) / (2 * step)}

    def removal(self, at: int) -> list[dict[str, Any]]:
        """Each rival's share once the offer is gone, and the part of the offer's that it gains."""
        if len(self.ids) < 2:
            return []
        (after,) = self._score([self._edit(at)])
        gains, lost = after - np.delete(self.shares, at), self.shares[at]
        diversion = (gains / lost).tolist() if lost > PROBABILITY_FLOOR else [None] * len(gains)
        rivals = [*self.ids[:at], *self.ids[at + 1 :]]
        return [
            {"id": id_, "probability": share, "diversion": part}
            for id_, share, part in zip(rivals, after.tolist(), diversion, strict=True)
        ]

    def _swap(self, at: int, columns: slice, values: Array) -> Array:
        matrix = self.matrix.copy()
        matrix[at, columns] = values
        return matrix

    def _edit(self, at: int, *replacement: dict[str, Any]) -> Array:
        """Through the reader, so that features derived from prices or order follow the edit."""
        offers = list(self.request["alternatives"])
        offers[at : at + 1] = replacement
        return self.reader.convert(self.request | {"alternatives": offers}).matrix

    def _score(self, matrices: Iterable[Array]) -> list[Array]:
        pending, shares = iter(matrices), list[Array]()
        while batch := list(islice(pending, max(1, _ROWS_A_BATCH // len(self.ids)))):
            shares.extend(_finite(self.model.score_sets(np.stack(batch))))
        return shares


def _work(model: Model, schema: Schema, size: int, request_bytes: int) -> float:
    """The cost of explaining one offer: a scoring for each feature, and three edited requests."""
    a_row = sum(1 + size / 50 * each.compares_pairs for each in model.parts())
    scoring = size * (a_row + schema.width / 100)
    return (len(schema.alternatives) + 3) * scoring + 3 * request_bytes / 100


def _rows_of(ids: Sequence[str | int], choices: ChoiceSet) -> list[int]:
    rows = {str(id_): row for row, id_ in enumerate(choices.ids)}
    for at, id_ in enumerate(ids):
        if str(id_) not in rows:
            raise InputError("is not the id of any alternative", f"ids[{at}]")
    return list(dict.fromkeys(rows[str(id_)] for id_ in ids))


def _page(
    model: Model, choices: ChoiceSet, scored: Scored, policy: Policy | None = None
) -> dict[str, Any]:
    _finite(scored.probabilities)
    page = Arranger(model).under(policy, choices, scored)
    conversion = {} if page.conversion is None else {"conversion": page.conversion}
    return {"ranking": to_builtins(page.ranking(choices.ids))} | conversion


def _log_odds(shares: Array, at: int) -> float:
    return float(np.log(shares[at] + _TINY) - np.log(np.delete(shares, at).sum() + _TINY))


def _finite(shares: Array) -> Array:
    if not np.isfinite(shares).all():
        raise FloatingPointError("the model's probabilities are not finite")
    return shares
