"""A folder of `<task>/<version>/` releases, each of which appears whole or not at all."""

import errno
import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from choicerank.service.scoring.errors import InputError, NotFoundError, ReleaseError

DEFAULT_STORE = Path("models_store")
DEMO = "demo"
DEMO_STORE = Path(__file__).parents[3] / DEMO

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_VERSION = re.compile(r"[1-9][0-9]*")


def check_name(name: str, field: str) -> str:
    """Names become folders, headers and metric labels, so they are kept plain."""
    if not _NAME.fullmatch(name):
        raise InputError("use 1 to 64 letters, digits, '_' or '-', from a letter or digit", field)
    return name


def check_task(task: str) -> str:
    if task.casefold() == DEMO:
        raise InputError(f"{DEMO!r} is reserved for the packaged releases", "task")
    return check_name(task, "task")


def check_plain_file(path: Path) -> None:
    """Reading a pipe or a device may never end."""
    if path.is_fifo() or path.is_char_device() or path.is_block_device():
        raise ReleaseError(f"{path} is not a plain file")


def open_store(location: Path | str, *, offline_ok: bool = False) -> "Store":
    """A folder, or `s3://bucket/prefix`. `offline_ok` makes do with a bucket's local copy."""
    if not str(location).startswith("s3:"):
        return Store(location)
    from choicerank.service.scoring.release.bucket import BucketStore

    store = BucketStore(str(location))
    try:
        store.refresh()
    except ReleaseError:
        if not (offline_ok and store.tasks()):
            raise
    return store


class Store:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)

    def __str__(self) -> str:
        return str(self.root)

    def refresh(self) -> None:
        """Learn of others' changes. A folder always shows them."""

    def read(self, task: str, name: str) -> bytes | None:
        """A file that stands beside a task's releases, if it is there."""
        path = self.task_folder(task) / name
        check_plain_file(path)
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return None

    def update(self, task: str, name: str, content: Callable[[], bytes]) -> None:
        """One writer at a time reads and replaces such a file, and no reader sees a part of it."""
        folder = self.task_folder(task)
        if self.root.resolve() == DEMO_STORE.resolve():
            raise InputError("the demo store is read-only: `choicerank copy-demo` makes you a copy")
        try:
            with (folder / ".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                replace_file(folder / name, content())
        except OSError as error:
            raise ReleaseError(f"cannot write to {folder}, so nothing changed: {error}") from error

    def remove(self, task: str, version: int) -> None:
        with self.draft() as bin_:
            (self.root / task / str(version)).rename(bin_ / "removed")

    def tasks(self) -> list[str]:
        names = sorted(path.name for path in self.root.glob("*/"))
        plain = (name for name in names if _NAME.fullmatch(name) and name.casefold() != DEMO)
        return [task for task in plain if self.versions(task)]

    def versions(self, task: str) -> list[int]:
        folders = (self.root / check_task(task)).glob("*/")
        return sorted(int(path.name) for path in folders if _VERSION.fullmatch(path.name))

    def task_folder(self, task: str) -> Path:
        tasks = self.tasks()
        if task not in tasks:
            known = f"it has {', '.join(tasks)}" if tasks else "it is empty; see `choicerank train`"
            raise NotFoundError(f"no task {task!r} in the store {self}: {known}")
        return self.root / task

    def folder(self, task: str, version: int) -> Path:
        task_folder, versions = self.task_folder(task), self.versions(task)
        if version not in versions:
            known = ", ".join(map(str, versions))
            raise NotFoundError(f"{task} has no release {version}: it has {known}")
        return task_folder / str(version)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A hidden folder to build a release in, on the store's disk so that it can be renamed."""
        folder = self.root / f".draft-{uuid.uuid4().hex}"
        try:
            folder.mkdir(parents=True)
            yield folder
        except OSError as error:
            raise ReleaseError(f"cannot write to the store {self.root}: {error}") from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, draft: Path, task: str) -> int:
        """Give a sealed draft the next number. Of two rivals, one rename fails and tries again."""
        for path in [*draft.iterdir(), draft]:
            _flush(path)
        folder = self.root / check_task(task)
        folder.mkdir(exist_ok=True)
        version = max(self.versions(task), default=0) + 1
        while True:
            try:
                draft.rename(folder / str(version))
                break
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
                version += 1
        _flush(folder)
        return version


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
