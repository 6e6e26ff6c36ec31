"""What this worker serves, kept in step with the store.

A change is loaded and warmed in a thread, and then takes effect by one assignment. A request holds
on to the models that it started with, so none sees half a change.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import Depends, Request

from choicerank.service.api.logs import log
from choicerank.service.api.metrics import RELEASE_LOADS
from choicerank.service.api.registry.loading import LoadedRelease, Loader
from choicerank.service.api.registry.scorers import ModelScorer, Scorer
from choicerank.service.api.scheduling.queues import Lane
from choicerank.service.api.settings import Settings
from choicerank.service.experiments.live.assignment import Assigner
from choicerank.service.experiments.live.state import Live, read_servable
from choicerank.service.scoring.errors import (
    ChoiceRankError,
    InputError,
    NotFoundError,
    ReleaseError,
)
from choicerank.service.scoring.release.store import open_store
from choicerank.service.scoring.sources.registry import TRAVELLERS

_POLL_SECONDS = 0.25


class LiveTask:
    def __init__(self, name: str, state: Live, load: Callable[[int], LoadedRelease]) -> None:
        loaded = {version: load(version) for version in state.versions()}
        self.name = name
        self.state = state
        self.release = loaded[state.default.version].release
        self.models = loaded[state.default.version].models
        self.default = loaded[state.default.version].pick(state.default.model)
        self.shadows = [loaded[pin.version].pick(pin.model) for pin in state.shadows]
        self.by_header = {name.encode(): scorer for name, scorer in self.models.items()}
        experiment = state.experiment
        self.remembers = any(
            TRAVELLERS in each.release.manifest.sources for each in loaded.values()
        )
        self.is_interleaving = bool(experiment and experiment.interleaved)
        self.assigner = Assigner(experiment) if experiment else None
        self.arms: list[Scorer] = [
            loaded[arm.version].pick(arm.model) if arm.model else loaded[arm.version].listed
            for arm in (experiment.arms if experiment else ())
        ]


class Registry:
    def __init__(self, settings: Settings) -> None:
        self.live: dict[str, LiveTask] = {}
        self.default_task = settings.default_task
        self._store = open_store(settings.store, offline_ok=True)
        self._loader = Loader(self._store, settings)
        self._problems: dict[str, str] = {}  # why a task is not as the store says
        self._lane = Lane("loader", 1, max_wait=60)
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

    async def pick(self, live: LiveTask, model: str | None) -> ModelScorer:
        """What None, `hnet` or `hnet@3` stands for. A release that is not live loads on demand."""
        try:
            pin = live.state.resolve(model)
        except InputError as error:
            raise NotFoundError(f"no such {error}") from None
        loaded = self._loader.loaded.get((live.name, pin.version))
        if not loaded:
            loaded = await self._lane.run(self._loader.load, live.name, pin.version)
        self._loader.asked_at[live.name, pin.version] = time.monotonic()
        return loaded.pick(pin.model)

    def flush_drift(self) -> None:
        for loaded in self._loader.loaded.values():
            loaded.drift.flush()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await asyncio.to_thread(self._store.refresh)
                await asyncio.to_thread(self.refresh)
            except Exception as error:  # nothing may end the watch
                log.error(f"cannot read the store: {error}")

    def refresh(self) -> None:
        for task in self._store.tasks():
            try:
                state = read_servable(self._store, task)
                if task not in self.live or self.live[task].state != state:
                    self._switch(task, state)
                self._problems.pop(task, None)
            except Exception as error:  # one task's trouble must not keep the others from loading
                if self._problems.get(task) != str(error):
                    self._problems[task] = str(error)
                    RELEASE_LOADS.labels(task, "failed").inc()
                    log.error(f"not serving a change: {error}", extra={"task": task})
        live = self.live.items()
        self._loader.unload_all_but(
            {(task, v) for task, each in live for v in each.state.versions()}
        )

    def _switch(self, task: str, state: Live) -> None:
        try:
            self._serve(task, state)
        except ChoiceRankError:
            # A worker that has only just started has nothing to keep, so it looks back.
            for fallback in state.fallbacks():
                with suppress(ChoiceRankError):
                    if task not in self.live:
                        self._serve(task, fallback)
            raise

    def _serve(self, task: str, state: Live) -> None:
        live = LiveTask(task, state, partial(self._loader.load, task))
        self.live = self.live | {task: live}
        facts = {"task": task, "model": live.default.name, "version": live.default.version}
        log.info("serving", extra=facts | {"arms": [arm.name for arm in live.arms]})


async def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


Tasks = Annotated[Registry, Depends(_registry)]
