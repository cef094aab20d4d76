import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    if "MIXPIPE_TEST_DATA" not in os.environ:
        pytest.skip("MIXPIPE_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["MIXPIPE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    from benchmarks.cluster import Cluster

    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
