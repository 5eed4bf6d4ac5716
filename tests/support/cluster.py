"""A Ray head that takes jobs, on loopback, with Ray's own autoscaler starting its workers on this machine."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests
import yaml
from huggingface_hub.constants import HF_HOME
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID
from ray.autoscaler._private.monitor import BASE_READONLY_CONFIG

from support.s3 import free_ports

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
RAYJOB = yaml.safe_load((ROOT / "infra/kubernetes/rayjob/rayjob.yaml").read_text())

# `memscan`, but the actors that Ray places on a pretend GPU compute on the CPU.
PRETENDING = (
    *("python", "-c"),
    "import memscan.stages.resources as resources; resources.device_of = lambda _: 'cpu';"
    "from memscan.commands.cli import main; main()",
)


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def _autoscaling(gcs, cpu_workers):
    """The groups of the shipped RayJob with their labels, made small. The GPU group has the most memory."""
    groups = {group["groupName"]: group for group in RAYJOB["spec"]["rayClusterSpec"]["workerGroupSpecs"]}
    sizes = {"cpu": ({"CPU": 2, "memory": 2**32}, cpu_workers), "gpu": ({"CPU": 1, "GPU": 1, "memory": 2**33}, 1)}
    types = {
        name: {
            "resources": resources | {"object_store_memory": 2**28},
            "labels": groups[name].get("labels", {}),
            "max_workers": most,
            "node_config": {},
        }
        for name, (resources, most) in sizes.items()
    }
    return BASE_READONLY_CONFIG | {  # for its empty lists of commands
        "cluster_name": "test",
        "max_workers": cpu_workers + 1,
        "idle_timeout_minutes": 60,
        "provider": {
            "type": "external",
            "module": "support.node_provider.Provider",
            "gcs_address": f"127.0.0.1:{gcs}",
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": types | {"ray.head.default": {"resources": {}, "node_config": {}, "max_workers": 0}},
    }


class Head:
    """Nothing of it lies where another Ray looks: it has its own home, temporary folder, ports and token.

    With `cpu_workers` it has no CPU, and may add that many workers and one with a pretend GPU. Else it stays alone.
    """

    def __init__(self, home, cpu_workers, programs):
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
        gcs, dashboard, agent, client, metrics = free_ports(5)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(home),
            "HF_HOME": HF_HOME,
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AUTOSCALER_METRIC_PORT": str(metrics),
            "CUDA_VISIBLE_DEVICES": "99",  # a GPU that Ray counts and torch can't use
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_GRAFANA_HOST": "DISABLED",
        }
        self.address, self.gcs, self.log = f"http://127.0.0.1:{dashboard}", f"127.0.0.1:{gcs}", home / "head.log"
        command = [
            *(programs / "ray", "start", "--head", "--block", "--node-ip-address=127.0.0.1"),
            *("--dashboard-host=127.0.0.1", f"--port={gcs}", f"--dashboard-port={dashboard}"),
            *(f"--dashboard-agent-listen-port={agent}", f"--ray-client-server-port={client}"),
            *("--min-worker-port=0", "--max-worker-port=0", f"--object-store-memory={2**29}"),
            *(f"--num-cpus={0 if cpu_workers else 2}", "--num-gpus=0"),
        ]
        scaling = {}
        if cpu_workers:
            (home / "autoscaling.json").write_text(json.dumps(_autoscaling(gcs, cpu_workers)))
            command.append(f"--autoscaling-config={home / 'autoscaling.json'}")
            scaling = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
            scaling |= {"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID, "RAY_health_check_period_ms": "300"}
            scaling["PYTHONPATH"] = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.getenv("PYTHONPATH")])])
        with self.log.open("wb") as log:
            self.process = psutil.Popen(command, env=self.environment | scaling, stdout=log, stderr=log)

    def started(self):
        assert self.process.poll() is None, self.log.read_text()
        return "Ray runtime started" in self.log.read_text()

    def submit(self, *arguments, meanwhile=lambda job: None):
        """`ray job submit`, from the repository's root. Its output is in `stdout`."""
        command = [BIN / "ray", "job", "submit", "--address", self.address, *arguments]
        with tempfile.TemporaryFile("w+") as output:
            job = subprocess.Popen(command, cwd=ROOT, env=self.environment, stdout=output, stderr=output)
            try:
                job.seen = meanwhile(job)
                job.wait(timeout=1800)
            finally:
                job.kill()
                output.seek(0)
                job.stdout = output.read()
                print(job.stdout)  # pytest shows it if the test fails
        return job

    def nodes(self):
        """Each living node's raylet, with its group."""
        found = {}
        for process in self.process.children(recursive=True):
            with suppress(psutil.Error):
                if process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE:
                    found[process] = process.environ().get("RAY_NODE_TYPE_NAME", "head")
        return found

    def shard_actors(self):
        """The raylet and group of each."""
        found = []
        for raylet, group in self.nodes().items():
            for worker in raylet.children(recursive=True):
                with suppress(psutil.Error):
                    found += [(raylet, group)] * "".join(worker.cmdline()).startswith("ray::ShardActor")
        return found

    def lose_a_node(self, job, when):
        """Kill a CPU worker with a shard once `when()` holds. Returns the groups of the shards' actors before."""
        until(lambda: job.poll() is not None or (when() and "cpu" in dict(self.shard_actors()).values()))
        assert job.poll() is None
        before = self.shard_actors()
        lost = next(raylet for raylet, group in before if group == "cpu")
        kill(lost)
        until(lambda: job.poll() is not None or len(self.shard_actors()) >= len(before))
        assert job.poll() is None, "the job ended without starting its shards again"
        assert "head" not in dict(self.shard_actors()).values()
        return sorted(group for _, group in before)

    def remove_workers(self):
        def gone():
            for raylet, group in self.nodes().items():
                if group != "head":
                    kill(raylet)
            token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
            nodes = requests.get(f"{self.address}/api/v0/nodes", headers=token, timeout=60).json()["data"]["result"]
            return [node["state"] for node in nodes["result"]].count("ALIVE") == 1

        until(gone)


def kill(process):
    """With its descendants. A polite signal would have a raylet drain first."""
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()


@contextmanager
def running_head(cpu_workers=0, programs=BIN):
    """Not Ray's AutoscalingCluster, which starts and ends with `ray stop`, and so ends every Ray on the machine."""
    # Not under pytest's folder: the path of a Unix socket can't be longer than 107 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        head = Head(Path(home), cpu_workers, programs)
        try:
            until(head.started, 300)
            yield head
        finally:
            kill(head.process)
            head.process.wait()
