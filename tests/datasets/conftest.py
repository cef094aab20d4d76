import os
from pathlib import Path

import pytest


@pytest.fixture
def reference_data():
    if not os.environ.get("MIXPIPE_TEST_DATA"):
        pytest.skip("MIXPIPE_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["MIXPIPE_TEST_DATA"]).absolute()
