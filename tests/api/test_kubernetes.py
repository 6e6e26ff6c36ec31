from pathlib import Path

import kubernetes_validate
import yaml

from service.api.gateway import HEALTH_CHECKS
from service.api.settings import Settings

FOLDER = Path(__file__).parents[2] / "deploy" / "kubernetes"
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
