import json
import math
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from choicerank.service.experiments.live import changes
from choicerank.service.scoring.release.store import Store
from choicerank.traffic import replay
from tests.servers import copy_demo, eventually, free_port, serving
from tests.service.api.known import publish

DEPLOY = Path(__file__).parents[3] / "deploy"

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs a Prometheus server: apt-get install prometheus",
)


@pytest.mark.parametrize(
    "check",
    [
        "check config prometheus.yml",
        "test rules alerts.test.yml",
    ],
)
def test_promtool_passes_the_configuration_and_the_rules(check):
    subprocess.run(["promtool", *check.split()], cwd=DEPLOY / "prometheus", check=True)


def shipped(name):
    return yaml.safe_load((DEPLOY / "prometheus" / name).read_text())


@contextmanager
def prometheus(folder, port_to_scrape, job=None, labels=None):
    """The shipped configuration, pointed at our server. Yields a function from query to values."""
    config = shipped("prometheus.yml")
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    targets = [{"targets": [f"127.0.0.1:{port_to_scrape}"], "labels": labels or {}}]
    config["scrape_configs"] = [(job or config["scrape_configs"][0]) | {"static_configs": targets}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=samples"]

    def query(expression):
        with suppress(httpx.TransportError):
            answer = client.get("/api/v1/query", params={"query": expression})
            if answer.status_code != 503:  # still starting
                results = answer.raise_for_status().json()["data"]["result"]
                return [float(each["value"][1]) for each in results]
        return []

    with (
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
        subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process,
    ):
        try:
            eventually(lambda: query("up") == [1])
            yield query
        finally:
            process.kill()


def test_the_kubernetes_job_scrapes_a_server_with_a_key_under_the_name_in_the_alerts(tmp_path):
    """The labels that discovery would give the pod are given by hand."""
    (job,) = shipped("kubernetes.yml")["scrape_configs"]
    del job["kubernetes_sd_configs"]
    (tmp_path / "api-key").write_text("s3cret")
    job["authorization"]["credentials_file"] = str(tmp_path / "api-key")
    deployment = next(yaml.safe_load_all((DEPLOY / "kubernetes" / "server.yaml").read_text()))
    pod = deployment["spec"]["template"]
    (port,) = pod["spec"]["containers"][0]["ports"]
    labels = {
        "__meta_kubernetes_pod_label_app": pod["metadata"]["labels"]["app"],
        "__meta_kubernetes_pod_container_port_name": port["name"],
    }
    publish(tmp_path / "store")
    with (
        serving(tmp_path / "store", "--api-key", "s3cret") as server,
        prometheus(tmp_path, server.port, job, labels) as query,
    ):
        assert query('up{job="choicerank"}') == [1]


def panel_queries():
    for path in (DEPLOY / "grafana" / "dashboards").glob("*.json"):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                expression = target["expr"].replace("$__rate_interval", "5m")
                yield panel["title"], expression.replace("$task", ".*")


def test_every_panel_has_data_and_counters_outlast_a_worker(tmp_path):
    store = Store(copy_demo(tmp_path))
    changes.shadow(store, "itinerary", ["pcmc", "hnet"], 1)
    changes.start(store, "itinerary", "trial", {"listed": 1, "mnl": 1})
    options = "--workers", 2, "--events", tmp_path / "events.db", "--runtime", "onnx"
    with serving(store.root, *options) as server, prometheus(tmp_path, server.port) as query:
        sent = 0

        def send():
            nonlocal sent
            # A connection stays with one worker, so several are needed to reach both.
            for _ in range(8):
                counts = replay(server.url, None, seconds=0.3, rate=200, users=500, seed=sent)
                assert counts.keys() <= {"searches answered 200", "bookings answered 200"}
                sent += counts["searches answered 200"]
            eventually(lambda: query("sum(choicerank_requests_total)") == [sent])

        send()
        for worker in server.workers():
            os.kill(worker, signal.SIGKILL)
            eventually(lambda dead=worker: len({*server.workers()} - {dead}) == 2)
            send()
        assert server.metric("choicerank_request_duration_seconds_count") == sent

        queries = list(panel_queries())
        assert len(queries) >= 20
        assert [title for title, each in queries if not any(map(math.isfinite, query(each)))] == []
