"""What a task serves: `live.json`, beside its releases. Servers poll it; commands replace it."""

import fcntl
import os
import re
from collections.abc import Callable
from typing import Self

import msgspec
from msgspec import Struct

from choicerank.service.experiments.live.assignment import Experiment
from choicerank.service.scoring.errors import InputError, ReleaseError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import DEMO_STORE, Store, check_plain_file

FORMAT = 1
LIVE_FILE = "live.json"

_MODEL = re.compile(r"([a-z][a-z0-9_]{0,31})(?:@([1-9][0-9]{0,8}))?")


class Pin(Struct, frozen=True):
    version: int
    model: str | None = None  # None is the release's own default


class Live(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    default: Pin
    earlier: tuple[Pin, ...] = ()  # `rollback` returns to the last of these
    experiments: tuple[Experiment, ...] = ()  # only the last can be running
    shadows: tuple[Pin, ...] = ()
    shadow_share: float = 0.0  # of requests; every shadow scores the same ones

    @property
    def experiment(self) -> Experiment | None:
        """The one that is running."""
        return next((each for each in self.experiments[-1:] if each.stopped is None), None)

    def versions(self) -> set[int]:
        """The releases that a server must have loaded."""
        arms = self.experiment.arms if self.experiment else ()
        pins = (self.default, *self.shadows)
        return {pin.version for pin in pins} | {arm.version for arm in arms}

    def resolve(self, model: str | None) -> Pin:
        """What None, `hnet` or `hnet@3` stands for now."""
        if model is None:
            return self.default
        if not (match := _MODEL.fullmatch(model)):
            raise InputError("use a model's name, or name@version such as hnet@3", "model")
        return Pin(int(match[2] or self.default.version), match[1])

    def but(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


def read_live(store: Store, task: str) -> Live:
    """Until a command says otherwise, a task's first release is live."""
    path = store.task_folder(task) / LIVE_FILE
    try:
        check_plain_file(path)
        live = msgspec.json.decode(path.read_bytes(), type=Live)
    except FileNotFoundError:
        return Live(default=Pin(store.versions(task)[0]))
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ReleaseError(f"cannot read {path}: {error}") from error
    if live.format > FORMAT:
        raise ReleaseError(f"{path} has format {live.format}, not {FORMAT}: upgrade choicerank")
    return live


def change_live(store: Store, task: str, change: Callable[[Live], Live]) -> Live:
    """One writer at a time; a reader sees the old state or the new, never a part of either."""
    folder = store.task_folder(task)
    if store.root.resolve() == DEMO_STORE.resolve():
        raise InputError("the demo store is read-only: `choicerank copy-demo` makes you a copy")
    draft = folder / f".{LIVE_FILE}.draft"
    try:
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            live = change(read_live(store, task))
            with draft.open("wb") as file:
                file.write(msgspec.json.format(msgspec.json.encode(live), indent=1))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / LIVE_FILE)
    except OSError as error:
        raise ReleaseError(f"cannot write to {folder}, so nothing changed: {error}") from error
    return live


def open_live(store: Store, task: str, model: str | None = None) -> tuple[Release, str]:
    """The release and model that None, `hnet` or `hnet@3` stands for now."""
    pin = read_live(store, task).resolve(model)
    release = Release(store.folder(task, pin.version), runtime="onnx")  # torch is slow to import
    return release, pin.model or release.manifest.default_model
