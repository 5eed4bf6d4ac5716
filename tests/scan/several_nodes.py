"""Scan on a local cluster that loses a node in mid-scan. A script, since the tests' process has a Ray of its own."""

import os
import sys
import threading
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

import memscan
from memscan.stages.cluster import check_visible, private_environment
from memscan.storage.location import Location

NODE = {"object_store_memory": 2**27, "node_ip_address": "127.0.0.1"}


def lose_a_node(cluster, out):
    while not any(out.glob(".work/*/measure/*.rows")):
        time.sleep(0.02)
    actors = ray._private.state.actors().values()
    shards = {actor["Address"]["NodeID"] for actor in actors if actor["ActorClassName"] == "ShardActor"}
    cluster.remove_node(next(node for node in cluster.worker_nodes if node.node_id in shards), allow_graceful=False)
    print("lost a node with a shard" if not (out / "summary.json").exists() else "too late")


def print_refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except memscan.InputError as error:
        print(error)


def main(reference, release, folder):
    with private_environment() as home:
        os.environ |= {"HOME": home, "CUDA_VISIBLE_DEVICES": "99"}  # a GPU that Ray counts and torch can't use
        cluster = Cluster(initialize_head=True, head_node_args=NODE | {"num_cpus": 0, "include_dashboard": False})
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, **NODE)
            ray.init(cluster.address, log_to_driver=False)
            threading.Thread(target=lose_a_node, args=(cluster, folder / "report"), daemon=True).start()
            memscan.scan(reference, release, folder / "report", canaries=20, device="cpu")
            print_refusal(check_visible, [Location.of(folder / "only on another machine")])
            cluster.add_node(num_cpus=0, num_gpus=1, **NODE)
            print_refusal(memscan.scan, reference, release, folder / "on a GPU", canaries=20)
        finally:
            ray.shutdown()
            cluster.shutdown()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
