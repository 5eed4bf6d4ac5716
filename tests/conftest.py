import os

import pytest

pytest.register_assert_rewrite("support")
from support.s3 import s3_environment  # noqa: E402

pytest_plugins = ["support.s3"]

# Ray's workers inherit the environment once, so the S3 server's address is settled before anything starts.
os.environ.update(s3_environment())
os.environ.pop("RAY_ADDRESS", None)


@pytest.fixture(scope="session")
def private_ray():
    """One Ray for the whole run. A scan in this process joins it."""
    from memscan.stages import cluster

    with cluster.private_ray():
        yield
