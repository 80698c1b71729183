import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def traces():
    return json.loads((Path(__file__).parent / "reference/traces.json").read_text())


@pytest.fixture(scope="session")
def made_up_coat(tmp_path_factory):
    """A file of ratings in Coat's shape."""
    path = tmp_path_factory.mktemp("coat") / "ratings.ascii"
    np.savetxt(path, np.random.default_rng(0).integers(1, 6, (290, 300)), fmt="%d")
    return str(path)
