import errno
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import choicerank
from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.release.store import Store

FORMAT_1 = Path(__file__).with_name("format1")


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(FORMAT_1, tmp_path / "store"))


def publish_a_copy(store):
    with store.draft() as draft:
        shutil.copytree(store.folder("hotel", 1), draft, dirs_exist_ok=True)
        return store.publish(draft, "hotel")


def test_a_release_of_format_1_gives_the_probabilities_that_it_gave():
    recorded = json.loads((FORMAT_1 / "answers.json").read_text())
    assert recorded["probabilities"].keys() == set(Release(FORMAT_1 / "hotel/1").model_names())
    for model, expected in recorded["probabilities"].items():
        ranked = choicerank.load("hotel", model, store=FORMAT_1).rank(**recorded["request"])
        assert {each.id: each.probability for each in ranked} == pytest.approx(expected, abs=1e-5)


def test_rivals_get_a_number_each(store):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(publish_a_copy, [store] * 16)) == list(range(2, 18))


def test_a_kill_while_publishing_leaves_no_release(store):
    script = """
import os, shutil, signal, sys
from choicerank.service.scoring.release.store import Store
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
store = Store(sys.argv[1])
with store.draft() as draft:
    shutil.copytree(store.folder("hotel", 1), draft, dirs_exist_ok=True)
    store.publish(draft, "hotel")
"""
    assert subprocess.run([sys.executable, "-c", script, store.root]).returncode == -signal.SIGKILL
    assert (store.tasks(), store.versions("hotel")) == (["hotel"], [1])
    Release(store.folder("hotel", 1)).warm()
    assert publish_a_copy(store) == 2


def test_a_full_disk_is_named_and_leaves_nothing(store, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = set(store.root.rglob("*"))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(choicerank.ReleaseError, match="No space left"):
        publish_a_copy(store)
    assert set(store.root.rglob("*")) == before


def test_an_altered_file_is_refused(store):
    file = store.folder("hotel", 1) / "mnl.network.onnx"
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(choicerank.ReleaseError, match=r"mnl\.network\.onnx fails its checksum"):
        choicerank.load("hotel", "mnl", store=store.root)


def test_a_newer_format_asks_for_an_upgrade(store):
    (store.folder("hotel", 1) / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(choicerank.ReleaseError, match=r"format 99.*upgrade"):
        choicerank.load("hotel", store=store.root)


@pytest.mark.parametrize("task", ["../store/hotel", "", "demo", "Hotel/1"])
def test_a_name_never_becomes_a_path(store, task):
    with pytest.raises(choicerank.NotFoundError, match="it has hotel"):
        choicerank.load(task, store=store.root)
