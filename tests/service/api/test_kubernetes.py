import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import yaml

from choicerank.service.api.settings import Settings
from choicerank.service.api.transport.gateway import HEALTH_CHECKS
from choicerank.service.experiments.events.connection import CONNECTIONS

FOLDER = Path(__file__).parents[3] / "deploy" / "kubernetes"
FILES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
RESOURCES = [each for name in FILES for each in yaml.safe_load_all((FOLDER / name).read_text())]


def test_the_manifests_fit_the_kubernetes_schemas():
    for resource in RESOURCES:
        assert kubernetes_validate.validate(resource, "1.34", strict=True)


def test_the_deployment_uses_real_settings_and_unguarded_probes():
    (pod,) = (
        each["spec"]["template"]["spec"] for each in RESOURCES if each["kind"] == "Deployment"
    )
    (container,) = pod["containers"]
    env = {each["name"]: each.get("value") for each in container["env"]}
    settings = {f"CHOICERANK_{name.upper()}" for name in Settings.__struct_fields__}
    assert env.keys() - settings == {"PGPASSWORD"}
    drain = int(env["CHOICERANK_DRAIN_DELAY"]) + Settings().drain_timeout
    assert pod["terminationGracePeriodSeconds"] > drain
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["path"] in HEALTH_CHECKS


def spec_of(kind):
    (spec,) = (each["spec"] for each in RESOURCES if each["kind"] == kind)
    return spec


def container_of(kind):
    return spec_of(kind)["template"]["spec"]["containers"][0]


def test_postgresql_has_room_for_every_replica_during_a_rollout():
    env = {each["name"]: each.get("value") for each in container_of("Deployment")["env"]}
    workers = 2 * spec_of("HorizontalPodAutoscaler")["maxReplicas"] * int(env["CHOICERANK_WORKERS"])
    _, setting = container_of("StatefulSet")["args"]
    assert int(setting.removeprefix("max_connections=")) > workers * CONNECTIONS + 10


def test_the_key_is_required_and_the_pod_monitor_sends_it():
    container = container_of("Deployment")
    (key,) = (each for each in container["env"] if each["name"] == "CHOICERANK_API_KEY")
    monitor = yaml.safe_load((FOLDER / "podmonitor.yaml").read_text())["spec"]
    (endpoint,) = monitor["podMetricsEndpoints"]
    labels = spec_of("Deployment")["template"]["metadata"]["labels"]
    assert endpoint["authorization"]["credentials"] == key["valueFrom"]["secretKeyRef"]
    assert endpoint["port"] == container["ports"][0]["name"]
    assert (monitor["selector"]["matchLabels"], labels[monitor["jobLabel"]]) == (
        labels,
        "choicerank",
    )


def test_compose_sends_traffic_only_to_a_ready_server():
    services = yaml.safe_load((FOLDER.parent / "compose.yaml").read_text())["services"]
    assert services["traffic"]["depends_on"] == {"choicerank": {"condition": "service_healthy"}}


def test_no_volume_is_shared_and_the_weekly_job_is_a_real_command():
    assert "PersistentVolumeClaim" not in {each["kind"] for each in RESOURCES}
    (container,) = spec_of("CronJob")["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert container["envFrom"] == container_of("Deployment")["envFrom"]
    name, _, *options = container["args"]
    usage = subprocess.check_output([sys.executable, "-m", "choicerank", name, "--help"], text=True)
    assert all(option in usage for option in options)
