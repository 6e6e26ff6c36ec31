"""Counting live values into bins, and checking now and then how they differ from training's."""

from functools import cache, partial

from choicerank.service.api.metrics import DRIFT, FEATURE_VALUES, FINDINGS
from choicerank.service.experiments.analysis.drift import feature_findings
from choicerank.service.scoring.engine.runtime import Array
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.requests.profile import GAP, ODD, Binner

SEARCHES_A_CHECK = 500


class Drift:
    """For the event loop's thread alone."""

    def __init__(self, release: Release) -> None:
        self._binner, self._profile = Binner(release.schema), release.manifest.profile
        self._values = cache(partial(FEATURE_VALUES.labels, release.task))
        self._drift = cache(partial(DRIFT.labels, release.task))
        self._findings = cache(partial(FINDINGS.labels, release.task))
        self._counts, self._reported = self._binner.empty(), self._binner.empty()
        self._searches = 0
        self._report(self._counts)  # every series starts at zero, or its first rise would be lost
        for feature in self._binner.features:
            for kind in "gaps", "unseen", "shifted":
                self._findings(feature.name, kind)

    def add(self, matrix: Array) -> None:
        if not len(matrix):
            return
        self._binner.add(self._counts, matrix)
        self._searches += 1
        if self._searches == SEARCHES_A_CHECK:
            self.flush()
            found = feature_findings(
                self._binner.features, self._counts, self._searches, self._profile
            )
            for finding in found:
                self._findings(finding.feature, finding.kind).inc()
            self._counts[:] = self._reported[:] = self._searches = 0

    def flush(self) -> None:
        if (new := self._counts - self._reported).any():
            self._reported += new
            self._report(new)

    def _report(self, counts: Array) -> None:
        for feature, row in zip(self._binner.features, counts.tolist(), strict=True):
            self._values(feature.name).inc(sum(row))
            for kind, at in _unusual_bins(feature).items():
                self._drift(feature.name, kind).inc(row[at])


def _unusual_bins(feature: Feature) -> dict[str, int]:
    if feature.kind == "categorical":
        return {"unseen": ODD} | ({"missing": GAP} if "" in feature.levels else {})
    return {"missing": GAP} | ({"out_of_range": ODD} if feature.kind == "numeric" else {})
