"""These fail when a new Ray moves what memscan takes from its private modules."""

import pytest
import ray
from ray._private import ray_constants

from memscan.stages import ray_internals


def test_the_cpus_and_autoscaler_are_those_of_the_running_ray(private_ray):
    assert ray_internals.machine_cpus() == ray.cluster_resources()["CPU"]
    assert ray_internals.started_here() and ray_internals.is_fixed()


def test_the_address_is_the_one_that_ray_start_leaves(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert ray_internals.last_started_address() is None
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray/ray_current_cluster").write_text("127.0.0.1:1234")
    assert ray_internals.last_started_address() == "127.0.0.1:1234"


@pytest.mark.parametrize("name", ["ENABLE_RAY_CLUSTER", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "NUM_REDIS_GET_RETRIES"])
def test_a_constant_is_set_and_put_back(name):
    before = getattr(ray_constants, name)
    with ray_internals.ray_constant(name, not before):
        assert getattr(ray_constants, name) != before
    assert getattr(ray_constants, name) == before
