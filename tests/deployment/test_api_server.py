"""The manifests on a real Kubernetes API server, on loopback. There is no kubelet and no KubeRay, so no pod runs."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.cluster import RAYJOB, ROOT, until
from support.s3 import free_ports

SCHEMA = Path(os.environ.get("RAYJOB_SCHEMA", ROOT.parent / "shared/data/kuberay/rayjob.schema.json"))
LAUNCHER = "system:serviceaccount:memscan:memscan-launcher"


def rayjob_resource():
    """With KubeRay's schema if it is at hand, and else with one that takes any field."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": json.loads(SCHEMA.read_text()) if SCHEMA.exists() else anything}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": "RayJob", "plural": "rayjobs", "singular": "rayjob"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "rayjobs.ray.io"},
        "spec": {"group": "ray.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }


class Kubectl:
    def __init__(self, folder, port, name, token):
        self.folder, self.port, self.config = folder, port, folder / f"{name}.json"
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "memscan"}}],
        }
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test"} | config))

    def command(self, *arguments):
        return ["kubectl", f"--kubeconfig={self.config}", f"--cache-dir={self.folder / 'cache'}", *arguments]

    def attempt(self, *arguments, send=None):
        arguments += ("--filename=-",) if send else ()
        return subprocess.run(self.command(*arguments), input=json.dumps(send), capture_output=True, text=True)

    def __call__(self, *arguments, send=None):
        done = self.attempt(*arguments, send=send)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    client, peer, port = free_ports(3)
    etcd, peers, key = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}", folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True)
    admin = Kubectl(folder, port, "admin", token)
    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("wb"))
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)).kill)

        start(
            *("etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peers}"),
            *(f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"),
        )
        start(
            *("kube-apiserver", f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--secure-port={port}"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", f"--cert-dir={folder}"),
            *("--authorization-mode=RBAC", "--token-auth-file=tokens.csv", "--service-cluster-ip-range=10.0.0.0/24"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--service-account-issuer=https://127.0.0.1",
        )
        until(lambda: admin.attempt("get", "--raw=/readyz").returncode == 0, 180)
        admin("create", send=rayjob_resource())
        until(lambda: admin.attempt("get", "rayjobs").returncode == 0, 180)
        # Deleting in the foreground needs the first, and a pod with no account of its own the second.
        controllers = "--controllers=garbage-collector-controller,serviceaccount-controller"
        start("kube-controller-manager", f"--kubeconfig={admin.config}", "--secure-port=0", controllers)
        admin("apply", "--validate=strict", "--warnings-as-errors", "-k", ROOT / "jobs/schedule")
        until(lambda: admin.attempt("get", "serviceaccount/default").returncode == 0, 180)
        yield admin


@pytest.fixture(scope="module")
def launcher(admin):
    return Kubectl(admin.folder, admin.port, "launcher", admin("create", "token", "memscan-launcher").strip())


def cronjob_pod(admin):
    cronjob = json.loads(admin("get", "cronjob/memscan-schedule", "-o=json"))
    return cronjob["spec"]["jobTemplate"]["spec"]["template"]


@pytest.mark.parametrize("job", ["audit", "index", "train"])
def test_each_job_is_accepted(admin, job):
    assert f"rayjob.ray.io/memscan-{job} created" in admin("apply", "--validate=strict", "-k", ROOT / "jobs" / job)


def test_the_namespace_admits_every_pod_but_not_one_of_root(admin):
    cluster = RAYJOB["spec"]["rayClusterSpec"]
    templates = [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    for template in (*templates, RAYJOB["spec"]["submitterPodTemplate"], cronjob_pod(admin)):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": dict(template["spec"])}
        admin("create", "--dry-run=server", send=pod)
    pod["spec"]["securityContext"] = {"runAsUser": 0}
    assert "violates PodSecurity" in admin.attempt("create", "--dry-run=server", send=pod).stderr


@pytest.mark.parametrize("outcome", ["SUCCEEDED", "FAILED"])
def test_the_cronjobs_steps_run_under_its_account_and_end_as_the_rayjob_did(admin, launcher, tmp_path, outcome):
    """The test ends the RayJob, as KubeRay would. The second run clears what the first left."""
    mounted = json.loads(admin("get", "configmap/memscan-rayjob", "-o=json"))["data"]
    (tmp_path / "rayjob.yaml").write_text(mounted["rayjob.yaml"])
    pod = cronjob_pod(admin)["spec"]
    clear, create, wait, result = (
        [word.replace("/etc/rayjob", str(tmp_path)) for word in step["args"]]
        for step in pod["initContainers"] + pod["containers"]
    )
    launcher(*clear)
    launcher(*create)
    with subprocess.Popen(launcher.command(*wait)) as waiting:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                waiting.wait(5)
            status = json.dumps({"status": {"jobStatus": outcome, "endTime": "2030-01-01T00:00:00Z"}})
            admin("patch", "rayjob/memscan-schedule", "--subresource=status", "--type=merge", f"--patch={status}")
            assert waiting.wait(60) == 0
        finally:
            waiting.kill()
    assert (launcher.attempt(*result).returncode == 0) == (outcome == "SUCCEEDED")


def test_the_account_has_no_other_right(admin):
    def rights(account, namespace):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        review["spec"] = {"namespace": namespace}
        answer = json.loads(admin("create", f"--as={account}", "--validate=false", "-o=json", send=review))["status"]
        return {
            (verb, resource, name)
            for rule in answer["resourceRules"]
            for verb in rule["verbs"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", ["*"])
        }

    anyones = rights("system:serviceaccount:memscan:default", "memscan")
    own = {(verb, "rayjobs", "memscan-schedule") for verb in ("get", "list", "watch", "delete")}
    assert rights(LAUNCHER, "memscan") - anyones == own | {("create", "rayjobs", "*")}
    assert rights(LAUNCHER, "kube-system") == anyones


@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        ('"name": "memscan-schedule", "namespace"', '"name": "other", "namespace"', "only the RayJob memscan-schedule"),
        ('"memscan-job"', '"memscan-builder"', "only as memscan-job"),
    ],
)
def test_the_account_creates_no_other_rayjob(launcher, old, new, refusal):
    changed = json.loads(json.dumps(RAYJOB).replace(old, new))
    assert refusal in launcher.attempt("create", "--dry-run=server", send=changed).stderr
