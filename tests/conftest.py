import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real logs that JAXREC_TEST_DATA names."""
    if "JAXREC_TEST_DATA" not in os.environ:
        pytest.skip("JAXREC_TEST_DATA is not set")
    return Path(os.environ["JAXREC_TEST_DATA"])
