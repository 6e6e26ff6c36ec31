import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

import choicerank
from choicerank.service.experiments.live import changes
from choicerank.service.experiments.live.state import read_live
from choicerank.service.scoring.decisions.policy import Policy
from choicerank.service.scoring.release.store import open_store
from tests.s3 import s3_server
from tests.servers import eventually, serving
from tests.service.api.known import expected, publish, request, shares
from tests.service.experiments.helpers import cli


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as process:
        yield process


@pytest.fixture
def url(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return f"s3://models/{tmp_path.name}"


def upload(url, folder, slope=-0.01):
    return open_store(url).publish(publish(folder, slope=slope), "trip")


def test_writers_at_once_lose_nothing(url, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        versions = pool.map(lambda at: upload(url, tmp_path / str(at)), range(6))
        assert sorted(versions) == [1, 2, 3, 4, 5, 6]
        names = [f"policy{at}" for at in range(12)]
        list(
            pool.map(
                lambda name: changes.set_policy(open_store(url), "trip", name, Policy()), names
            )
        )
    assert set(read_live(open_store(url), "trip").policies) == set(names)
    assert "2, 3, 4." in cli("prune", "trip", "--keep", 2, "--store", url)
    assert open_store(url).versions("trip") == [1, 5, 6]


@pytest.mark.parametrize("lands", [False, True])
def test_a_write_that_meets_a_server_error_is_made_once(url, tmp_path, monkeypatch, lands):
    store = open_store(url)
    put = store._client.put_object

    def fail_once(**arguments):
        monkeypatch.setattr(store._client, "put_object", put)
        if lands:
            put(**arguments)
        raise ClientError({"Error": {"Code": "InternalError"}}, "PutObject")

    monkeypatch.setattr(store._client, "put_object", fail_once)
    assert store.publish(publish(tmp_path / "draft"), "trip") == 1
    assert open_store(url).versions("trip") == [1]


def test_a_server_follows_the_bucket_and_outlasts_it(url, s3, tmp_path):
    prices, own_disk = (100, 200), {"XDG_CACHE_HOME": str(tmp_path / "server")}
    upload(url, tmp_path / "first"), upload(url, tmp_path / "second", -0.02)

    def answers_by(server, slope):
        return shares(server.client.post("/rank", json=request(*prices))) == pytest.approx(
            expected(prices, slope)
        )

    with serving(url, env=own_disk) as server:
        assert answers_by(server, -0.01)
        cli("promote", "trip", "--store", url)
        eventually(lambda: answers_by(server, -0.02))
        s3.send_signal(signal.SIGSTOP)
        try:
            assert all(answers_by(server, -0.02) for _ in range(300))
        finally:
            s3.send_signal(signal.SIGCONT)
    refused = own_disk | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    with serving(url, env=refused) as server:
        eventually(lambda: "cannot use the store" in server.log())
        assert answers_by(server, -0.02)


def test_train_and_load_work_on_a_bucket(url, tmp_path):
    from choicerank.training.simulate import simulate

    table, spec = simulate("itinerary", 200, alternatives=4)
    choicerank.train(spec, data=table, store=url, models=["mnl"])
    shutil.rmtree(tmp_path / "cache")
    assert len(choicerank.load("itinerary", store=url).predict(table)) == len(table)
    with pytest.raises(choicerank.ReleaseError, match="cannot use the store s3://nowhere/"):
        choicerank.load("itinerary", store="s3://nowhere")
