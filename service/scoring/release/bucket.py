"""A store in S3, with a copy on the local disk of what has been used.

A release is one object, `<task>/<version>.zip`, so it appears whole. Every write is conditional,
so of two writers one fails, and tries again on what the other wrote.
"""

import hashlib
import os
import random
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

from choicerank.service.scoring.errors import InputError, ReleaseError
from choicerank.service.scoring.release.store import Store, check_task, replace_file

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise InputError("a store in S3 needs its library: install choicerank[s3]", "store") from None

_OBJECT = re.compile(r"([A-Za-z0-9][\w-]{0,63})/(?:([1-9][0-9]*)\.zip|(\w+\.json))", re.ASCII)
_SECONDS_BETWEEN_LOOKS = 2.0
_WORTH_ANOTHER_TRY = (
    "PreconditionFailed",
    "ConditionalRequestConflict",
    "InternalError",
    "SlowDown",
)
_MOST_TRIES, _LONGEST_PAUSE = 50, 0.2


class BucketStore(Store):
    """Until the bucket has answered once, it shows its local copy."""

    def __init__(self, url: str) -> None:
        if not (parts := re.fullmatch(r"s3:/+([^/]+)/*(.*?)/*", url)):
            raise InputError("expected s3://bucket/prefix", "store")
        self._bucket, self._prefix = parts[1], f"{parts[2]}/".lstrip("/")
        with self._reaching():
            patience = Config(connect_timeout=3, read_timeout=20, retries={"total_max_attempts": 2})
            self._client = boto3.session.Session().client("s3", config=patience)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "choicerank")
        address = f"{self._client.meta.endpoint_url} {self}"
        super().__init__(cache / hashlib.sha256(address.encode()).hexdigest()[:16])
        self._releases: dict[str, dict[int, str]] | None = None  # each one's ETag
        self._files: dict[str, tuple[str, bytes]] = {}  # the ETag and content, by key
        self._looked_at = -_SECONDS_BETWEEN_LOOKS

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._prefix}"

    def refresh(self) -> None:
        if time.monotonic() > self._looked_at + _SECONDS_BETWEEN_LOOKS:
            self._look()

    def tasks(self) -> list[str]:
        return Store(self.root).tasks() if self._releases is None else sorted(self._releases)

    def versions(self, task: str) -> list[int]:
        if self._releases is None:
            return super().versions(task)
        return sorted(self._releases.get(check_task(task), ()))

    def folder(self, task: str, version: int) -> Path:
        folder = super().folder(task, version)
        if self._releases is not None:
            self._download(folder, self._releases[task][version])
        return folder

    def read(self, task: str, name: str) -> bytes | None:
        if self._releases is None:
            return super().read(task, name)
        self.task_folder(task)
        return self._files.get(f"{task}/{name}", ("", None))[1]

    def update(self, task: str, name: str, content: Callable[[], bytes]) -> None:
        key = f"{task}/{name}"
        self._write(lambda: (key, content(), self._files.get(key, [None])[0]))

    def publish(self, draft: Path, task: str) -> int:
        with tempfile.TemporaryDirectory() as scratch:
            packed = Path(shutil.make_archive(f"{scratch}/release", "zip", draft)).read_bytes()
        key = self._write(
            lambda: (f"{task}/{max([0, *self.versions(task)]) + 1}.zip", packed, None)
        )
        return int(Path(key).stem)

    def remove(self, task: str, version: int) -> None:
        with self._reaching():
            self._client.delete_object(**self._address(f"{task}/{version}.zip"))
        self._look()

    def _write(self, attempt: Callable[[], tuple[str, bytes, str | None]]) -> str:
        """`attempt` gives a key, its new content, and the ETag it replaces, if it replaces one."""
        for _ in range(_MOST_TRIES):
            self._look()
            key, content, tag = attempt()
            with self._reaching():
                is_written = self._put(key, content, tag)
            if is_written:
                self._look()
                return key
            time.sleep(random.uniform(0, _LONGEST_PAUSE))
        raise ReleaseError(f"{self} stayed busy, so nothing was written")

    def _put(self, key: str, content: bytes, replaced_tag: str | None) -> bool:
        """A write can land and its answer be lost, so each one carries a mark to know it by."""
        address, mark = self._address(key), {"write": uuid4().hex}
        condition = {"IfMatch": replaced_tag} if replaced_tag else {"IfNoneMatch": "*"}
        try:
            self._client.put_object(**address, Body=content, Metadata=mark, **condition)
        except ClientError as error:
            if error.response["Error"].get("Code") not in _WORTH_ANOTHER_TRY:
                raise
            with suppress(ClientError):  # there may be no such object
                return mark["write"] in self._client.head_object(**address)["Metadata"].values()
            return False
        return True

    def _look(self) -> None:
        self._looked_at, releases, files = time.monotonic(), dict[str, dict[int, str]](), {}
        with self._reaching():
            pages = self._client.get_paginator("list_objects_v2")
            for each in pages.paginate(Bucket=self._bucket, Prefix=self._prefix).search("Contents"):
                found = each and _OBJECT.fullmatch(each["Key"].removeprefix(self._prefix))
                if found and found[2]:
                    releases.setdefault(found[1], {})[int(found[2])] = each["ETag"]
                elif found:
                    files[found[0]] = self._current(found[0], each["ETag"])
            self._releases, self._files = releases, files
            copy = Store(self.root)
            for task in copy.tasks():
                for version in set(copy.versions(task)) - set(releases.get(task, ())):
                    shutil.rmtree(self.root / task / str(version), ignore_errors=True)

    def _current(self, key: str, tag: str) -> tuple[str, bytes]:
        if key in self._files and self._files[key][0] == tag:
            return self._files[key]
        answer = self._client.get_object(**self._address(key))
        content = answer["Body"].read()
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.root / key, content)
        return answer["ETag"], content

    def _download(self, folder: Path, tag: str) -> None:
        """The copy is marked with its ETag, in case the bucket was emptied and filled anew."""
        mark = f".{hashlib.sha256(tag.encode()).hexdigest()[:16]}"
        if (folder / mark).exists():
            return
        with self._reaching(), self.draft() as draft, tempfile.TemporaryFile(dir=draft) as file:
            answer = self._client.get_object(
                **self._address(f"{folder.parent.name}/{folder.name}.zip")
            )
            shutil.copyfileobj(answer["Body"], file)
            ZipFile(file).extractall(draft / "new")
            (draft / "new" / mark).touch()
            folder.parent.mkdir(exist_ok=True)
            with suppress(OSError):  # another process was quicker
                if folder.exists() and not (folder / mark).exists():
                    folder.rename(draft / "old")
                (draft / "new").rename(folder)

    def _address(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, BadZipFile, OSError) as error:
            raise ReleaseError(f"cannot use the store {self}: {error}") from None
