from pathlib import Path

import pandas as pd
import pytest

from jaxrec.envs.recogym import RecoGym, RecoGymSettings, generate_log

RECOGYM_DEFAULTS = {
    "num_products": 10,
    "K": 5,
    "number_of_flips": 0,
    "sigma_mu_organic": 3.0,
    "sigma_omega": 0.1,
    "change_omega_for_bandits": False,
    "time_generator": "default",
}


@pytest.fixture(scope="session")
def reference():
    """Outputs of RecoGym 0.1.3.0 with seed 42."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def worlds():
    """The two configurations of the reference files."""
    table2 = RecoGymSettings(training_users=1000)
    return {"table2": RecoGym.create(table2), "default": RecoGym.create(table2.replace(**RECOGYM_DEFAULTS))}


@pytest.fixture(scope="session")
def logs(worlds):
    return {name: pd.concat(generate_log(env, 5000)) for name, env in worlds.items()}
