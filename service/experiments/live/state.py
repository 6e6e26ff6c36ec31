"""What a task serves: `live.json`, beside its releases. Servers poll it; commands replace it."""

import re
from collections.abc import Callable
from typing import Self

import msgspec
from msgspec import Struct

from choicerank.service.experiments.live.assignment import Experiment
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.errors import InputError, ReleaseError
from choicerank.service.scoring.release.loader import Release, read_manifest
from choicerank.service.scoring.release.store import Store

FORMAT = 2  # 1 is the same without policies and interleaving
LIVE_FILE = "live.json"

_MODEL = re.compile(r"([a-z][a-z0-9_]{0,31})(?:@([1-9][0-9]{0,8}))?")


class WeakRelease(ReleaseError):
    """A task's only candidate for serving is no better than a uniform guess."""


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
    policies: dict[str, Policy] = {}
    default_policy: str | None = None

    @property
    def experiment(self) -> Experiment | None:
        """The one that is running."""
        return next((each for each in self.experiments[-1:] if each.stopped is None), None)

    def versions(self) -> set[int]:
        """The releases that a server must have loaded."""
        arms = self.experiment.arms if self.experiment else ()
        pins = (self.default, *self.shadows)
        return {pin.version for pin in pins} | {arm.version for arm in arms}

    def fallbacks(self) -> list["Live"]:
        """Its default alone, then the earlier ones, for a server that cannot load all of it."""
        policies = {"policies": self.policies, "default_policy": self.default_policy}
        return [
            Live(default=pin).but(**policies) for pin in (self.default, *reversed(self.earlier))
        ]

    def resolve(self, model: str | None) -> Pin:
        """What None, `hnet` or `hnet@3` stands for now."""
        if model is None:
            return self.default
        if not (match := _MODEL.fullmatch(model)):
            raise InputError("use a model's name, or name@version such as hnet@3", "model")
        return Pin(int(match[2] or self.default.version), match[1])

    def policy(self, name: str) -> Policy:
        if name not in self.policies:
            known = f"there are {', '.join(self.policies)}" if self.policies else "there is none"
            raise InputError(f"no stored policy {name[:64]!r}: {known}", "policy")
        return self.policies[name]

    def but(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


def read_live(store: Store, task: str) -> Live:
    """Until a command says otherwise, a task's first release is live."""
    path = f"{str(store).rstrip('/')}/{task}/{LIVE_FILE}"
    try:
        if (content := store.read(task, LIVE_FILE)) is None:
            return Live(default=Pin(store.versions(task)[0]))
        live = msgspec.json.decode(content, type=Live)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ReleaseError(f"cannot read {path}: {error}") from error
    if live.format > FORMAT:
        raise ReleaseError(f"{path} has format {live.format}, not {FORMAT}: upgrade choicerank")
    return live


def read_servable(store: Store, task: str) -> Live:
    """A first release that is no better than a guess waits for `promote --force`."""
    live = read_live(store, task)
    if store.read(task, LIVE_FILE) is None:
        manifest = read_manifest(store.folder(task, live.default.version))
        if manifest.format > 1 and not manifest.models[manifest.default_model].beats_uniform:
            raise WeakRelease(
                f"release {live.default.version} of {task} is not clearly better than a uniform "
                f"guess, so it is not live: promote a better one, or `choicerank promote {task} "
                f"{live.default.version} --force`"
            )
    return live


def change_live(
    store: Store,
    task: str,
    change: Callable[[Live], Live],
    read: Callable[[Store, str], Live] = read_servable,
) -> Live:
    """`change` is given the latest state, and runs again if another writer got in between."""
    changed: list[Live] = []

    def content() -> bytes:
        changed.append(change(read(store, task)).but(format=FORMAT))
        return msgspec.json.format(msgspec.json.encode(changed[-1]), indent=1)

    store.update(task, LIVE_FILE, content)
    return changed[-1]


def open_live(store: Store, task: str, model: str | None = None) -> tuple[Release, str]:
    """The release and model that None, `3`, `hnet` or `hnet@3` stands for now."""
    is_number = model is not None and re.fullmatch("[0-9]{1,9}", model)
    pin = Pin(int(str(model))) if is_number else read_live(store, task).resolve(model)
    release = Release(store.folder(task, pin.version), runtime="onnx")  # torch is slow to import
    return release, pin.model or release.manifest.default_model
