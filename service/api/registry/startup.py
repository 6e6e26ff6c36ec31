"""What is settled and checked before any worker starts."""

import msgspec

from choicerank.service.api.registry.loading import check_files, opening
from choicerank.service.api.settings import Settings
from choicerank.service.experiments.live.state import read_servable
from choicerank.service.scoring.errors import ChoiceRankError, NotFoundError
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import DEMO_STORE, Store, open_store

_DEMO_TASK = "itinerary"


def resolve(settings: Settings) -> Settings:
    """Name the store and the default task, which then holds even if another task is trained."""
    root = str(DEMO_STORE if settings.demo else settings.store)
    store = open_store(root, offline_ok=True)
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
            states = read_servable(store, task).fallbacks()
        except ChoiceRankError as error:
            problems.append(error)
            continue
        for state in states:
            try:
                folder = store.folder(task, state.default.version)
                with opening(folder):
                    return check_files(Release(folder))
            except ChoiceRankError as error:
                problems.append(error)
    raise problems[0]
