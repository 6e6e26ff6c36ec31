"""Opening releases for traffic: checked, warmed, and let go once nothing uses them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from choicerank.service.api.logs import log
from choicerank.service.api.metrics import RELEASE_LOADS
from choicerank.service.api.registry.drift import Drift
from choicerank.service.api.registry.scorers import ModelScorer, Scorer
from choicerank.service.api.settings import Settings
from choicerank.service.experiments.live.assignment import LISTED
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.errors import InputError, ReleaseError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store, check_plain_file
from choicerank.service.scoring.requests.example import example_request
from choicerank.service.scoring.requests.parsing import to_json
from choicerank.service.scoring.sources.registry import reader_for

_RETRY_SECONDS = 5.0  # before a release that failed is read again
# Releases that are not live, but were asked for by `X-Model: hnet@3`.
_SPARE_RELEASES = 4
_SPARE_SECONDS = 60.0

Key = tuple[str, int]  # a task and a version


class LoadedRelease:
    def __init__(self, release: Release, max_alternatives: int) -> None:
        check_files(release)
        release.warm()
        self.release, self.drift = release, Drift(release)
        parts = release, reader_for(release, max_alternatives), self.drift
        self.listed = Scorer(*parts, LISTED)
        self.models = {name: ModelScorer(*parts, name) for name in release.model_names()}
        self._rehearse()

    def pick(self, name: str | None) -> ModelScorer:
        return self.models[self.release.model(name).name]

    def _rehearse(self) -> None:
        """Every kernel that a request can need is compiled now, and not during one."""
        reader, model = self.listed.reader, next(iter(self.models.values()))
        policy = Policy(maximize="id", max_per={"id": 1})
        example = example_request(self.release)
        offers = [each | {"id": at} for at, each in enumerate(example["alternatives"])]
        with suppress(InputError):
            choices = reader.read(to_json(example | {"alternatives": offers}), policy.fields)
            model.arranger.under(policy, choices, model.model.score(choices.matrix))
            Drift(self.release).add(choices.matrix)


class Loader:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.loaded: dict[Key, LoadedRelease] = {}
        self.asked_at: dict[Key, float] = {}
        self._store, self._settings = store, settings
        self._failures: dict[Key, tuple[float, str]] = {}
        self._lock = threading.Lock()

    def load(self, task: str, version: int) -> LoadedRelease:
        with self._lock:
            if (task, version) not in self.loaded:
                self.loaded = self.loaded | {(task, version): self._open(task, version)}
            return self.loaded[task, version]

    def unload_all_but(self, live: set[Key]) -> None:
        asked, since = self.asked_at.copy(), time.monotonic() - _SPARE_SECONDS
        recent = sorted((at, key) for key, at in asked.items() if at > since and key not in live)
        kept = live | {key for _, key in recent[-_SPARE_RELEASES:]}
        with self._lock:
            self.loaded = {key: each for key, each in self.loaded.items() if key in kept}

    def _open(self, task: str, version: int) -> LoadedRelease:
        failed_at, cause = self._failures.get((task, version), (-_RETRY_SECONDS, ""))
        if time.monotonic() < failed_at + _RETRY_SECONDS:
            raise ReleaseError(cause)
        loads = {outcome: RELEASE_LOADS.labels(task, outcome) for outcome in ("loaded", "failed")}
        folder = self._store.folder(task, version)
        runtime = None if self._settings.runtime == "auto" else self._settings.runtime
        try:
            with opening(folder):
                release = Release(folder, runtime=runtime)
                loaded = LoadedRelease(release, self._settings.max_alternatives)
        except ReleaseError as error:
            self._failures[task, version] = time.monotonic(), str(error)
            loads["failed"].inc()
            if str(error) != cause:
                log.error(str(error), extra={"task": task, "version": version})
            raise
        loads["loaded"].inc()
        return loaded


def check_files(release: Release) -> None:
    if release.task != release.folder.parent.name:
        raise ReleaseError(f"the release {release.folder} belongs to the task {release.task}")
    for name in release.manifest.checksums:
        release.read(name)


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Whatever is wrong in a release's folder becomes a `ReleaseError`."""
    try:
        for path in folder.iterdir():
            check_plain_file(path)
        yield
    except ReleaseError:
        raise
    except Exception as error:  # each runtime has errors of its own, with no common base
        raise ReleaseError(f"the release {folder} does not run: {error}") from error
