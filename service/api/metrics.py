"""Prometheus metrics. No label's value is a caller's text.

There are only counters and histograms: several workers' files add up to those correctly, and the
file of a worker that died is kept so that no total falls.
"""

import os
from bisect import bisect_left

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Histogram, multiprocess

from choicerank.service.scoring.engine.model import Model, Scored

prometheus_client.disable_created_metrics()

_SIZE_EDGES = (10, 25, 50, 100, 200, 500)
_SIZES = ("0-10", "11-25", "26-50", "51-100", "101-200", "201-500", "501+")
_SECONDS = [float(f"{step}e{power}") for power in range(-5, 1) for step in (1, 1.5, 2, 3, 5, 7)]
_MODEL = ("task", "model", "version")


def _seconds(name: str, meaning: str, *labels: str) -> Histogram:
    name = f"choicerank_{name}_duration_seconds"
    return Histogram(name, meaning, [*_MODEL, *labels], buckets=_SECONDS)


REQUESTS = Counter("choicerank_requests", "Ranking requests.", [*_MODEL, "variant", "status"])
REQUEST_SECONDS = _seconds("request", "From a request's arrival to its answer.", "size")
NETWORK_SECONDS = _seconds("network", "Scoring, less the solver.", "runtime", "size")
SOLVER_SECONDS = _seconds("solver", "The solver alone.", "runtime", "size", "solver")

FEATURE_VALUES = Counter("choicerank_feature_values", "Values scored.", ["task", "feature"])
DRIFT = Counter("choicerank_drift", "Values unlike training's.", ["task", "feature", "kind"])
FINDINGS = Counter("choicerank_findings", "Health checks that failed.", ["task", "feature", "kind"])
REFUSALS = Counter("choicerank_refusals", "Requests refused for a feature.", ["task", "feature"])
BOOKINGS = Counter("choicerank_bookings", "Bookings whose ranking was found.", ["task"])
JUDGED = Counter("choicerank_judged", "Sums over the live release's bookings.", ["task", "sum"])
HISTORIES = Counter("choicerank_histories", "Looks for a user's bookings.", ["task", "outcome"])

SHADOWS = Counter("choicerank_shadow", "Requests sampled for a shadow.", [*_MODEL, "outcome"])
SHADOW_SECONDS = _seconds("shadow", "Scoring by a shadow model.", "size")
SHADOW_DISTANCE = Histogram(
    "choicerank_shadow_distance",
    "Total variation between a shadow's probabilities and those served.",
    _MODEL,
    buckets=(0.001, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1),
)

RELEASE_LOADS = Counter("choicerank_release_loads", "Tries to load a release.", ["task", "outcome"])
EVENTS = Counter("choicerank_events", "Rankings handed to the event log.", ["outcome"])
FEEDBACK = Counter("choicerank_feedback", "Feedback requests.", ["status"])


def size_band(size: int) -> str:
    return _SIZES[bisect_left(_SIZE_EDGES, size)]


class ScoringTimes:
    """One model's histograms for one band of sizes, with their labels looked up once."""

    def __init__(self, labels: tuple[str, str, int], model: Model, band: str) -> None:
        self._network = NETWORK_SECONDS.labels(*labels, model.runtime, band).observe
        solver = model.entry.solver
        self._solver = solver and SOLVER_SECONDS.labels(*labels, model.runtime, band, solver)

    def observe(self, scored: Scored) -> None:
        self._network(scored.network_seconds)
        if self._solver:
            self._solver.observe(scored.solver_seconds)


def exposition() -> bytes:
    registry = prometheus_client.REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)
    return prometheus_client.generate_latest(registry)
