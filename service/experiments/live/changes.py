"""The changes that an operator makes to what is live. Each is checked first, and is atomic."""

import math
import re
import secrets
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from choicerank.service.experiments.live.assignment import (
    LISTED,
    Arm,
    Experiment,
    Stage,
    next_stage,
)
from choicerank.service.experiments.live.state import Live, Pin, change_live, read_live
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.loader import Release, read_manifest
from choicerank.service.scoring.release.manifest import Manifest
from choicerank.service.scoring.release.store import Store, check_name

WINDOW = 7 * 86400.0
MAX_ARMS = 16
_ROLLBACKS_KEPT = 100


def promote(
    store: Store,
    task: str,
    target: str | None = None,
    *,
    force: bool = False,
    instead_of: Pin | None = None,
) -> Live:
    """Serve by default the release `3`, the model `hnet` or `hnet@3`, or the newest release.

    With `instead_of`, only if that is still the default, and no experiment is running.
    """

    def change(live: Live) -> Live:
        if instead_of and live.experiment:
            raise InputError(f"the experiment {live.experiment.name} is running")
        if instead_of and live.default != instead_of:
            raise InputError(f"release {live.default.version} went live meanwhile")
        named = target or str(store.versions(task)[-1])
        pin = Pin(int(named)) if re.fullmatch("[0-9]{1,9}", named) else live.resolve(named)
        _check(store, task, live, [pin], force)
        if pin == live.default:
            return live
        return live.but(default=pin, earlier=(*live.earlier, live.default)[-_ROLLBACKS_KEPT:])

    return change_live(store, task, change, read_live)


def rollback(store: Store, task: str) -> Live:
    """Undo the last promotion. It is the way out of trouble, so fields are not compared."""

    def change(live: Live) -> Live:
        if not live.earlier:
            raise InputError(f"{task} has no promotion to undo")
        _check(store, task, live, live.earlier[-1:], force=True)
        return live.but(default=live.earlier[-1], earlier=live.earlier[:-1])

    return change_live(store, task, change)


def start(
    store: Store,
    task: str,
    name: str,
    weights: Mapping[str, float],
    *,
    window: float = WINDOW,
    interleaved: bool = False,
    force: bool = False,
) -> Live:
    """The first arm is the control. Each is pinned to the release that its name means now."""

    def change(live: Live) -> Live:
        if live.experiment:
            raise InputError(f"{live.experiment.name} is running on {task}: stop it first")
        if any(each.name == name for each in live.experiments):
            raise InputError(f"{task} has had an experiment called {name}: choose another", "name")
        if not 2 <= len(weights) <= MAX_ARMS:
            raise InputError(f"give 2 to {MAX_ARMS} arms, not {len(weights)}", "arm")
        arms = tuple(_arm(live, arm) for arm in weights)
        experiment = Experiment(
            id=1 + secrets.randbelow(2**32 - 1),
            name=check_name(name, "name"),
            salt=f"{task}/{name}",
            arms=arms,
            stages=(_stage(weights),),
            window=window,
            interleaved=interleaved,
        )
        _check(store, task, live, [Pin(arm.version, arm.model) for arm in arms], force)
        return live.but(experiments=(*live.experiments, experiment))

    return change_live(store, task, change)


def ramp(store: Store, task: str, weights: Mapping[str, float], name: str | None = None) -> Live:
    """Begin a stage with new weights. Nobody leaves an arm that does not shrink."""

    def change(live: Live) -> Live:
        running = _running(live, task, name)
        if running.interleaved:
            raise InputError(f"{running.name} shows both arms to every user, so it has no weights")
        names = [arm.name for arm in running.arms]
        if set(names) != weights.keys():
            raise InputError(f"give a weight for each of {', '.join(names)}, and no other", "arm")
        stage = _stage({arm: weights[arm] for arm in names}, running.stages[-1])
        ramped = replace(running, stages=(*running.stages, stage))
        return live.but(experiments=(*live.experiments[:-1], ramped))

    return change_live(store, task, change)


def stop(store: Store, task: str, name: str | None = None) -> Live:
    def change(live: Live) -> Live:
        stopped = replace(_running(live, task, name), stopped=time.time())
        return live.but(experiments=(*live.experiments[:-1], stopped))

    return change_live(store, task, change)


def shadow(
    store: Store, task: str, models: Sequence[str], share: float, *, force: bool = False
) -> Live:
    """These models, in place of any before, also score `share` of the requests."""
    if not 0 < share <= 1:
        raise InputError("must be above 0 and at most 1", "share")

    def change(live: Live) -> Live:
        pins = tuple(dict.fromkeys(map(live.resolve, models)))
        _check(store, task, live, pins, force, serves=False)
        return live.but(shadows=pins, shadow_share=share if pins else 0.0)

    return change_live(store, task, change)


def set_policy(store: Store, task: str, name: str, policy: Policy) -> Live:
    policy.check()
    named = {check_name(name, "name"): policy}
    return change_live(store, task, lambda live: live.but(policies=live.policies | named))


def remove_policy(store: Store, task: str, name: str) -> Live:
    def change(live: Live) -> Live:
        live.policy(name)
        if name == live.default_policy:
            raise InputError(f"{name} is the default: first run `choicerank policy default {task}`")
        return live.but(policies={key: each for key, each in live.policies.items() if key != name})

    return change_live(store, task, change)


def default_policy(store: Store, task: str, name: str | None) -> Live:
    """It applies to requests that bring no policy, outside an experiment's arms."""

    def change(live: Live) -> Live:
        if name:
            live.policy(name)
        return live.but(default_policy=name)

    return change_live(store, task, change)


def prune(store: Store, task: str, keep: int) -> list[int]:
    """Remove all releases but the newest `keep`, those in use, and `keep` to roll back to."""
    removed: list[int] = []

    def change(live: Live) -> Live:
        live = live.but(earlier=live.earlier[-keep:])
        needed = live.versions() | {pin.version for pin in live.earlier}
        removed[:] = [each for each in store.versions(task)[:-keep] if each not in needed]
        return live

    change_live(store, task, change)
    for version in removed:
        if version not in read_live(store, task).versions():
            store.remove(task, version)
    return removed


def _arm(live: Live, name: str) -> Arm:
    """`hnet@3+margin` is that model under that stored policy, and `hnet@3` has the default one."""
    model, _, policy = name.partition("+")
    pin = Pin(live.default.version) if model == LISTED else live.resolve(model)
    chosen = policy or (live.default_policy if model != LISTED else None)
    return Arm(name, pin.version, pin.model, live.policy(chosen) if chosen else None, chosen)


def _running(live: Live, task: str, name: str | None) -> Experiment:
    if live.experiment is None:
        raise InputError(f"no experiment is running on {task}")
    if name not in (None, live.experiment.name):
        raise InputError(f"the experiment running on {task} is {live.experiment.name}, not {name}")
    return live.experiment


def _stage(weights: Mapping[str, float], before: Stage | None = None) -> Stage:
    values = list(weights.values())
    if not (all(value >= 0 for value in values) and 0 < sum(values) < math.inf):
        raise InputError("weights must be finite, none negative and not all zero", "arm")
    stage = next_stage([value / sum(values) for value in values], time.time(), before)
    for index, (arm, weight) in enumerate(weights.items()):
        if weight and not stage.share(index):
            raise InputError(f"{arm} would get under 0.01% of users, the least there is", "arm")
    return stage


def _check(
    store: Store, task: str, live: Live, pins: Sequence[Pin], force: bool, *, serves: bool = True
) -> None:
    """Each release is whole, runs, beats a guess, and can read today's requests."""
    for version in sorted({pin.version for pin in pins}):
        release = Release(store.folder(task, version), runtime="onnx")
        for file in release.manifest.checksums:
            release.read(file)
        models = [release.model(pin.model) for pin in pins if pin.version == version]
        release.warm()
        if force:
            continue
        for model in (each for each in models if serves and not each.entry.beats_uniform):
            raise InputError(
                f"{model.name}@{version} is not clearly better than a uniform guess on its "
                "held-out sets. Are the choices in its data right? To serve it anyway, add --force"
            )
        today = read_manifest(store.folder(task, live.default.version))
        if needed := _unsent_fields(release.manifest, today):
            raise InputError(
                f"release {version} needs what callers of release {live.default.version} do not "
                f"have to send: {', '.join(needed)}. Once they all send it, add --force"
            )


def _unsent_fields(new: Manifest, today: Manifest) -> list[str]:
    needed = ["history"] if _needs_history(new) and not _needs_history(today) else []
    for part in ("context", "alternatives"):
        sent = {each.name: each for each in getattr(today.schema.sent, part)}
        for feature in getattr(new.schema.sent, part):
            before = sent.get(feature.name)
            # A category takes any single value; no other kind reads what another kind does.
            if (
                before
                and before.kind != feature.kind
                and (feature.kind != "categorical" or before.kind == "list")
            ):
                needed.append(f"{part}.{feature.name} as {feature.kind}")
            elif not feature.optional and (before is None or before.optional):
                needed.append(f"{part}.{feature.name}")
    return needed


def _needs_history(manifest: Manifest) -> bool:
    return bool(manifest.spec and manifest.spec.history)
