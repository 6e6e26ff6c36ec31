"""What this worker serves, kept in step with the store.

A change is loaded and warmed in a thread, and then takes effect by one assignment. A request holds
on to the models that it started with, so none sees half a change.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from fastapi import Depends, Request

from choicerank.service.api.load import Lane
from choicerank.service.api.logs import log
from choicerank.service.api.metrics import RELEASE_LOADS
from choicerank.service.api.served import Entrant, LoadedRelease, Served, check_files
from choicerank.service.api.settings import Settings
from choicerank.service.experiments.live.assignment import Assigner
from choicerank.service.experiments.live.state import Live, read_live
from choicerank.service.scoring.errors import (
    ChoiceRankError,
    InputError,
    NotFoundError,
    ReleaseError,
)
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import DEMO_STORE, Store, check_plain_file

_DEMO_TASK = "itinerary"
_POLL_SECONDS = 0.25
_RETRY_SECONDS = 5.0  # before a release that failed is read again
# Releases that are not live, but were asked for by `X-Model: hnet@3`.
_SPARE_RELEASES = 4
_SPARE_SECONDS = 60.0


class LiveTask:
    def __init__(self, name: str, state: Live, load: Callable[[int], LoadedRelease]) -> None:
        loaded = {version: load(version) for version in state.versions()}
        self.name = name
        self.state = state
        self.release = loaded[state.default.version].release
        self.models = loaded[state.default.version].models
        self.default = loaded[state.default.version].pick(state.default.model)
        self.shadows = [loaded[pin.version].pick(pin.model) for pin in state.shadows]
        self.by_header = {name.encode(): served for name, served in self.models.items()}
        experiment = state.experiment
        self.assigner = Assigner(experiment) if experiment else None
        self.arms: list[Entrant] = [
            loaded[arm.version].pick(arm.model) if arm.model else loaded[arm.version].listed
            for arm in (experiment.arms if experiment else ())
        ]


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.live: dict[str, LiveTask] = {}
        self.default_task = settings.default_task
        self._settings = settings
        self._store = Store(settings.store)
        self._loaded: dict[tuple[str, int], LoadedRelease] = {}
        self._asked_at: dict[tuple[str, int], float] = {}
        self._failures: dict[tuple[str, int], tuple[float, str]] = {}
        self._problems: dict[str, str] = {}  # why a task is not as the store says
        self._loading = threading.Lock()
        self._loader = Lane("loader", 1, max_wait=60)
        self.refresh()
        if not self.live:
            raise ReleaseError("; ".join(self._problems.values()))

    def get(self, task: str | None) -> LiveTask:
        task = task or self.default_task
        if task in self.live:
            return self.live[task]
        if task in self._problems:
            raise ReleaseError(self._problems[task])
        known = ", ".join(self.live)
        if task is None:
            raise NotFoundError(f"no task is the default, so name one of {known} in the path")
        raise NotFoundError(f"no task {task[:64]!r}: this server has {known}")

    async def pick(self, live: LiveTask, model: str | None) -> Served:
        """What None, `hnet` or `hnet@3` stands for. A release that is not live loads on demand."""
        try:
            pin = live.state.resolve(model)
        except InputError as error:
            raise NotFoundError(f"no such {error}") from None
        loaded = self._loaded.get((live.name, pin.version))
        if not loaded:
            loaded = await self._loader.run(self._load, live.name, pin.version)
        self._asked_at[live.name, pin.version] = time.monotonic()
        return loaded.pick(pin.model)

    def flush_drift(self) -> None:
        for loaded in list(self._loaded.values()):
            loaded.drift.flush()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await asyncio.to_thread(self.refresh)
            except Exception as error:  # nothing may end the watch
                log.error(f"cannot read the store: {error}")

    def refresh(self) -> None:
        for task in self._store.tasks():
            try:
                state = read_live(self._store, task)
                if task not in self.live or self.live[task].state != state:
                    self._switch(task, state)
                self._problems.pop(task, None)
            except Exception as error:  # one task's trouble must not keep the others from loading
                if self._problems.get(task) != str(error):
                    self._problems[task] = str(error)
                    RELEASE_LOADS.labels(task, "failed").inc()
                    log.error(f"not serving a change: {error}", extra={"task": task})
        self._unload_spares()

    def _switch(self, task: str, state: Live) -> None:
        try:
            self._serve(task, state)
        except ChoiceRankError:
            # A worker that has only just started has nothing to keep, so it looks back.
            for fallback in _fallbacks(state):
                with suppress(ChoiceRankError):
                    if task not in self.live:
                        self._serve(task, fallback)
            raise

    def _serve(self, task: str, state: Live) -> None:
        live = LiveTask(task, state, partial(self._load, task))
        self.live = self.live | {task: live}
        facts = {"task": task, "model": live.default.name, "version": live.default.version}
        log.info("serving", extra=facts | {"arms": [arm.name for arm in live.arms]})

    def _load(self, task: str, version: int) -> LoadedRelease:
        with self._loading:
            if (task, version) not in self._loaded:
                self._loaded = self._loaded | {(task, version): self._open(task, version)}
            return self._loaded[task, version]

    def _unload_spares(self) -> None:
        live = {(task, each) for task in self.live for each in self.live[task].state.versions()}
        asked, since = self._asked_at.copy(), time.monotonic() - _SPARE_SECONDS
        recent = sorted((at, key) for key, at in asked.items() if at > since and key not in live)
        kept = live | {key for _, key in recent[-_SPARE_RELEASES:]}
        with self._loading:
            self._loaded = {key: each for key, each in self._loaded.items() if key in kept}

    def _open(self, task: str, version: int) -> LoadedRelease:
        failed_at, cause = self._failures.get((task, version), (-_RETRY_SECONDS, ""))
        if time.monotonic() < failed_at + _RETRY_SECONDS:
            raise ReleaseError(cause)
        loads = {outcome: RELEASE_LOADS.labels(task, outcome) for outcome in ("loaded", "failed")}
        folder = self._store.folder(task, version)
        runtime = None if self._settings.runtime == "auto" else self._settings.runtime
        try:
            with _opening(folder):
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


def resolve(settings: Settings) -> Settings:
    """Name the store and the default task, which then holds even if another task is trained."""
    root = DEMO_STORE if settings.demo else settings.store
    store = Store(root)
    tasks = store.tasks()
    if not tasks:
        raise NotFoundError(
            f"the store {root} has no release: run `choicerank train`, or serve with --demo"
        )
    if settings.default_task:
        store.task_folder(settings.default_task)
    usual = _DEMO_TASK if settings.demo else None
    default = settings.default_task or (tasks[0] if len(tasks) == 1 else usual)
    return msgspec.structs.replace(settings, store=root, default_task=default)


def check_store(store: Store) -> None:
    """Raise unless some task has an intact release to serve. It loads no model."""
    problems = []
    for task in store.tasks():
        try:
            states = list(_fallbacks(read_live(store, task)))
        except ChoiceRankError as error:
            problems.append(error)
            continue
        for state in states:
            try:
                folder = store.folder(task, state.default.version)
                with _opening(folder):
                    return check_files(Release(folder))
            except ChoiceRankError as error:
                problems.append(error)
    raise problems[0]


@contextmanager
def _opening(folder: Path) -> Iterator[None]:
    """Whatever is wrong in a release's folder becomes a `ReleaseError`."""
    try:
        for path in folder.iterdir():
            check_plain_file(path)
        yield
    except ReleaseError:
        raise
    except Exception as error:  # each runtime has errors of its own, with no common base
        raise ReleaseError(f"the release {folder} does not run: {error}") from error


def _fallbacks(state: Live) -> Iterator[Live]:
    return (Live(default=pin) for pin in (state.default, *reversed(state.earlier)))


async def _catalog(request: Request) -> Catalog:
    catalog: Catalog = request.app.state.catalog
    return catalog


Tasks = Annotated[Catalog, Depends(_catalog)]
