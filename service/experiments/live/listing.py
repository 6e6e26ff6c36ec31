"""What a store holds, and the part that each model plays now."""

from msgspec import Struct

from choicerank.service.experiments.live.state import Live, Pin, read_live
from choicerank.service.scoring.errors import NotFoundError, ReleaseError
from choicerank.service.scoring.release.loader import read_manifest
from choicerank.service.scoring.release.store import Store


class Entry(Struct, kw_only=True):
    task: str
    version: int
    created: str | None = None
    model: str | None = None
    roles: list[str] = []
    metrics: dict[str, float] = {}
    error: str | None = None  # why the release cannot be read


def list_models(store: Store, task: str | None = None) -> list[Entry]:
    tasks = [task] if task else store.tasks()
    if not tasks:
        raise NotFoundError(f"the store {store} is empty: see `train` and `copy-demo`")
    entries = []
    for each in tasks:
        live = read_live(store, each)
        for version in store.versions(each):
            entries += _entries(store, each, version, live)
    return entries


def summary(store: Store, task: str, live: Live) -> list[str]:
    version, model = live.default.version, live.default.model
    model = model or read_manifest(store.folder(task, version)).default_model
    lines = [f"{task} serves {model}@{version} by default."]
    if live.experiment:
        arms = ", ".join(f"{name} {share}" for name, share in _shares(live).items())
        does = "interleaves" if live.experiment.interleaved else "splits users"
        lines.append(f"The experiment {live.experiment.name} {does}: {arms}.")
    if live.policies:
        names = ", ".join(n + " (default)" * (n == live.default_policy) for n in live.policies)
        lines.append(f"Stored policies: {names}.")
    if live.shadows:
        names = ", ".join(f"{pin.model}@{pin.version}" for pin in live.shadows)
        lines.append(f"Shadows score {100 * live.shadow_share:g}% of requests: {names}.")
    return lines


def _entries(store: Store, task: str, version: int, live: Live) -> list[Entry]:
    try:
        manifest = read_manifest(store.folder(task, version))
    except ReleaseError as error:
        return [Entry(task=task, version=version, error=str(error))]
    default = Pin(live.default.version, live.default.model or manifest.default_model)
    roles = [(default, "live"), *((pin, "shadow") for pin in live.shadows)]
    for arm in live.experiment.arms if live.experiment else ():
        roles.append((Pin(arm.version, arm.model), f"arm {_shares(live)[arm.name]}"))
    return [
        Entry(
            task=task,
            version=version,
            created=manifest.created,
            model=model,
            roles=[role for pin, role in roles if pin == Pin(version, model)],
            metrics=entry.metrics,
        )
        for model, entry in manifest.models.items()
    ]


def _shares(live: Live) -> dict[str, str]:
    assert live.experiment
    stage, arms = live.experiment.stages[-1], live.experiment.arms
    return {arm.name: f"{100 * stage.share(index):g}%" for index, arm in enumerate(arms)}
