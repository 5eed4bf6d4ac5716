"""The autoscaler's process imports this to start a worker on this machine."""

import json
import os
import tempfile
from functools import partial
from unittest.mock import patch

from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    """Ray's own can't start a node whose type declares its memory, as KubeRay's types do.

    Its nodes also share one folder, in which they would replace each other's copy of a job's files.
    """

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        others = dict(resources)
        own_folder = partial(parameter.RayParams, temp_dir=tempfile.mkdtemp(dir=os.environ["RAY_TMPDIR"]))
        with self.lock, patch.object(parameter, "RayParams", own_folder):
            os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"memory": others.pop("memory")})
            super().create_node_with_resources_and_labels(node_config, tags, count, others, labels)
