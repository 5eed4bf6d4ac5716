"""The Kubernetes manifests, as kustomize builds them."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT.parent / "shared/data/kuberay/rayjob.schema.json"
JOBS = ["audit", "index", "train", "schedule"]


@functools.cache
def built(job):
    """The job's objects by kind and name, with the RayJob that the CronJob would create."""
    if shutil.which("kustomize") is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("kustomize is not on PATH")
    text = subprocess.run(["kustomize", "build", ROOT / "jobs" / job], capture_output=True, check=True).stdout
    objects = {(found["kind"], found["metadata"]["name"]): found for found in yaml.safe_load_all(text)}
    if holder := objects.get(("ConfigMap", "memscan-rayjob")):
        rayjob = yaml.safe_load(holder["data"]["rayjob.yaml"])
        objects["RayJob", rayjob["metadata"]["name"]] = rayjob
    return objects


def rayjob_of(job):
    return built(job)["RayJob", f"memscan-{job}"]


def ray_pods(job):
    cluster = rayjob_of(job)["spec"]["rayClusterSpec"]
    return [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


def cronjob():
    return built("schedule")["CronJob", "memscan-schedule"]["spec"]


def closed(schema):
    """The schema with unknown fields forbidden, so that it catches a typo."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False, **schema}
        if schema.get("type") == "object" and "properties" in schema
        else schema
    )


@pytest.fixture(scope="module")
def validator():
    if not SCHEMA.exists():
        pytest.skip("the RayJob schema is not beside the checkout")
    return jsonschema.Draft7Validator(closed(json.loads(SCHEMA.read_text())))


@pytest.mark.parametrize("job", JOBS)
def test_rayjob_fits_the_schema(validator, job):
    assert [error.message for error in validator.iter_errors(rayjob_of(job))] == []


def test_schema_check_catches_a_typo(validator):
    misspelt = json.loads(json.dumps(rayjob_of("audit")).replace("runAsNonRoot", "runAsNonroot"))
    assert not validator.is_valid(misspelt)


def test_launcher_pod_fits_the_schema_of_a_pod(validator):
    assert validator.is_valid({"spec": {"submitterPodTemplate": cronjob()["jobTemplate"]["spec"]["template"]}})


@pytest.mark.parametrize("job", JOBS)
def test_cluster_asks_for_a_token_and_ends(job):
    spec = rayjob_of(job)["spec"]
    assert spec["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert spec["shutdownAfterJobFinishes"] and spec["activeDeadlineSeconds"] > 0


@pytest.mark.parametrize("job", JOBS)
def test_command_finds_its_settings(job):
    head = ray_pods(job)[0]["spec"]
    (volume,), (mount,) = head["volumes"], head["containers"][0]["volumeMounts"]
    (name,) = built(job)["ConfigMap", volume["configMap"]["name"]]["data"]
    assert f"--config {mount['mountPath']}/{name}" in rayjob_of(job)["spec"]["entrypoint"]


@pytest.mark.parametrize("job", JOBS)
def test_only_builds_run_as_the_builder(job):
    account = "memscan-builder" if job in ("index", "train") else "memscan-job"
    assert {pod["spec"]["serviceAccountName"] for pod in ray_pods(job)} == {account}
    assert ("ServiceAccount", account) in built("schedule")


def test_only_gpu_workers_ask_for_a_gpu_and_they_start_from_none():
    cluster = rayjob_of("schedule")["spec"]["rayClusterSpec"]
    limits = [pod["spec"]["containers"][0]["resources"]["limits"] for pod in ray_pods("schedule")]
    assert [each.get("nvidia.com/gpu") for each in limits] == [None, None, "1"]
    assert cluster["enableInTreeAutoscaling"] and cluster["workerGroupSpecs"][1]["minReplicas"] == 0


def test_every_container_is_limited_and_meets_the_restricted_standard():
    spec = rayjob_of("schedule")["spec"]
    pods = [*ray_pods("schedule"), spec["submitterPodTemplate"], cronjob()["jobTemplate"]["spec"]["template"]]
    containers = [spec["rayClusterSpec"]["autoscalerOptions"]]
    for pod in (pod["spec"] for pod in pods):
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        containers += pod["containers"] + pod.get("initContainers", [])
    for container in containers:
        assert container["securityContext"] == {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        assert {"cpu", "memory"} <= container["resources"]["limits"].keys()


def test_cronjob_outlasts_its_rayjob_and_so_never_overlaps():
    job = cronjob()["jobTemplate"]["spec"]
    pod = job["template"]["spec"]
    steps = [container["args"] for container in pod["initContainers"] + pod["containers"]]
    assert cronjob()["concurrencyPolicy"] == "Forbid"
    assert [step[0] for step in steps] == ["delete", "create", "wait", "wait"]
    assert {step[1] for step in steps if step[0] != "create"} == {"rayjob/memscan-schedule"}
    assert job["activeDeadlineSeconds"] > rayjob_of("schedule")["spec"]["activeDeadlineSeconds"]


def test_only_the_jobs_pods_and_the_operator_may_connect():
    policy = built("schedule")["NetworkPolicy", "memscan"]["spec"]
    assert policy["podSelector"] == {} and "Ingress" in policy["policyTypes"]
    own, operator = policy["ingress"]
    for pod in [*ray_pods("schedule"), rayjob_of("schedule")["spec"]["submitterPodTemplate"]]:
        assert own["from"] == [{"podSelector": {"matchLabels": pod["metadata"]["labels"]}}]
    (source,) = operator["from"]
    assert source["namespaceSelector"]["matchLabels"] and source["podSelector"]["matchLabels"]
    assert operator["ports"] == [{"protocol": "TCP", "port": 8265}]
