import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from choicerank.service.experiments.live import changes
from choicerank.service.experiments.live.state import Pin, change_live, open_live, read_live
from choicerank.service.scoring.errors import ChoiceRankError, InputError, ReleaseError
from choicerank.service.scoring.release.schema import Feature
from choicerank.service.scoring.release.store import DEMO_STORE, Store
from tests.service.api.known import SCHEMA, publish
from tests.service.experiments.helpers import cli, no_room_on_disk

ARMS = "--arm", "mnl=80", "--arm", "simpleh=20"


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Two releases of `trip`."""
    monkeypatch.setenv("CHOICERANK_STORE", str(tmp_path))
    publish(tmp_path)
    publish(tmp_path)
    return Store(tmp_path)


def served(store, model=None):
    release, name = open_live(store, "trip", model)
    return f"{name}@{release.version}"


def test_rollback_undoes_promotions_one_at_a_time(store):
    assert (served(store), served(store, "simpleh@2")) == ("mnl@1", "simpleh@2")
    assert cli("promote", "trip") == "trip serves mnl@2 by default.\n"
    cli("promote", "trip", "2")
    cli("promote", "trip", "simpleh")
    assert (served(store), served(store, "mnl")) == ("simpleh@2", "mnl@2")
    assert "mnl@2" in cli("rollback", "trip")
    assert "mnl@1" in cli("rollback", "trip")
    with pytest.raises(InputError, match="no promotion to undo"):
        cli("rollback", "trip")


def test_arms_stay_pinned_through_a_promotion_and_models_shows_every_role(store):
    cli("experiment", "start", "trip", "trial", *ARMS, "--arm", "listed=0")
    cli("promote", "trip")
    cli("shadow", "trip", "simpleh")
    cli("experiment", "ramp", "trip", "--arm=listed=1", "--arm=simpleh=2", "--arm=mnl=1")
    listed = json.loads(cli("models", "--json"))
    assert {(each["model"], each["version"]): each["roles"] for each in listed} == {
        ("mnl", 1): ["arm 25%"],
        ("simpleh", 1): ["arm 50%"],
        ("mnl", 2): ["live"],
        ("simpleh", 2): ["shadow"],
    }
    cli("experiment", "stop", "trip", "trial")
    cli("shadow", "trip")
    assert read_live(store, "trip").versions() == {2}


@pytest.mark.parametrize("file", ["simpleh.onnx", "manifest.json"])
def test_a_damaged_release_changes_nothing(store, file):
    os.truncate(store.folder("trip", 2) / file, 20)
    with pytest.raises(ReleaseError):
        cli("promote", "trip")
    with pytest.raises(ReleaseError):
        cli("experiment", "start", "trip", "trial", "--arm=mnl=1", "--arm=mnl@2=1")
    assert read_live(store, "trip").versions() == {1}
    assert "mnl@1" in cli("models")


@pytest.mark.parametrize(
    ("feature", "refused"),
    [
        (Feature(name="stops", kind="numeric"), "alternatives.stops"),
        (Feature(name="legroom", kind="numeric"), "alternatives.legroom"),
        (Feature(name="origin", kind="categorical"), "alternatives.origin"),
        (Feature(name="airline", kind="numeric", optional=True), "airline as numeric"),
        (Feature(name="stops", kind="numeric", optional=True), None),
        (Feature(name="legroom", kind="categorical", optional=True), None),
    ],
)
def test_a_release_that_needs_more_of_callers_must_be_forced(store, feature, refused):
    publish(store.root, schema=replace(SCHEMA, alternatives=(SCHEMA.alternatives[0], feature)))
    start = "experiment", "start", "trip", "trial", "--arm=mnl@1=1", "--arm=mnl@3=1"
    for command in (start, ("shadow", "trip", "mnl@3"), ("promote", "trip")):
        if refused:
            with pytest.raises(InputError, match=refused):
                cli(*command)
        cli(*command, *["--force"] * bool(refused))
    assert served(store) == "mnl@3"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("promote trip 9", "no release 9"),
        ("promote trip hnet", "no model 'hnet'"),
        ("promote trip ../1", "name@version"),
        ("promote trip " + "9" * 5000, "name@version"),
        ("promote ../trip", "no task"),
        ("experiment start trip a/b --arm mnl=1 --arm listed=1", "name: use 1 to 64"),
        ("experiment start trip a --arm mnl=1", "2 to 16 arms"),
        ("experiment start trip a --arm mnl=1 --arm mnl=1", "given twice"),
        ("experiment start trip a --arm mnl --arm listed=1", "MODEL=WEIGHT"),
        ("experiment start trip a --arm mnl=nan --arm listed=1", "finite"),
        ("experiment start trip a --arm mnl=-1 --arm listed=2", "negative"),
        ("experiment start trip a --arm mnl=0 --arm listed=0", "not all zero"),
        ("experiment start trip a --arm mnl=1e9 --arm listed=1", "listed would get under"),
        ("experiment start trip a --arm mnl=1 --arm listed=1 --window 7", "a duration"),
        ("experiment stop trip", "no experiment is running"),
        ("experiment report trip --events x", "has had no experiment"),
        ("shadow trip mnl --share 2", "at most 1"),
    ],
    ids=lambda text: text[:60],
)
def test_a_mistake_is_named_and_changes_nothing(store, command, message):
    before = read_live(store, "trip")
    with pytest.raises(ChoiceRankError, match=message):
        cli(*command.split())
    assert read_live(store, "trip") == before


def test_one_experiment_runs_at_a_time_and_no_name_is_used_twice(store):
    cli("experiment", "start", "trip", "trial", *ARMS)
    with pytest.raises(InputError, match="stop it first"):
        cli("experiment", "start", "trip", "other", *ARMS)
    with pytest.raises(InputError, match="each of mnl, simpleh"):
        cli("experiment", "ramp", "trip", "--arm=simpleh=50")
    with pytest.raises(InputError, match="is trial, not other"):
        cli("experiment", "stop", "trip", "other")
    cli("experiment", "stop", "trip")
    with pytest.raises(InputError, match="choose another"):
        cli("experiment", "start", "trip", "trial", *ARMS)


def test_changes_made_at_once_are_all_kept(store):
    def add(number):
        change_live(store, "trip", lambda live: live.but(earlier=(*live.earlier, Pin(number))))
        return read_live(store, "trip")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(40)))
    assert {pin.version for pin in read_live(store, "trip").earlier} == set(range(40))


def test_a_full_disk_leaves_the_state_as_it_was(store):
    changes.promote(store, "trip")
    with no_room_on_disk(), pytest.raises(ReleaseError, match="nothing changed"):
        changes.rollback(store, "trip")
    assert served(store) == "mnl@2"


def test_the_demo_is_changed_only_in_a_copy(tmp_path):
    with pytest.raises(InputError, match="copy-demo"):
        cli("promote", "itinerary", "mnl", "--store", DEMO_STORE)
    cli("copy-demo", "--store", tmp_path)
    assert "mnl@1" in cli("promote", "itinerary", "mnl", "--store", tmp_path)
    assert "itinerary: left alone" in cli("copy-demo", "--store", tmp_path)
