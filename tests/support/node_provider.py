"""The autoscaler's process imports this to start a worker on this machine."""

import json
import os

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    """Ray's own can't start a node whose type declares its memory, as KubeRay's types do."""

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        others = dict(resources)
        with self.lock:
            os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"memory": others.pop("memory")})
            super().create_node_with_resources_and_labels(node_config, tags, count, others, labels)
