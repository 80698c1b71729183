"""Jobs that cannot succeed are refused before they start."""

import pandas as pd
import pytest

import jaxrec
from jaxrec import UserError
from jaxrec.runtime import memory


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Puts this process in a control group, below one with a limit of 1 GB of which 0.3 is used."""

    def enter(controller, limit, usage, cache):
        (tmp_path / "membership").write_text(f"0:{controller}:/job/step\n")
        job = tmp_path / controller / "job"
        (job / "step").mkdir(parents=True)
        (job / "step" / limit).write_text("max\n")
        for name, text in {limit: 10**9, usage: 5 * 10**8, "memory.stat": f"{cache} {2 * 10**8}"}.items():
            (job / name).write_text(f"{text}\n")
        monkeypatch.setattr(memory, "CGROUPS", tmp_path)
        monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")

    return enter


V1 = "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
V2 = "", "memory.max", "memory.current", "inactive_file"


@pytest.mark.parametrize("files", [V1, V2])
def test_a_containers_limit_is_seen(container, files):
    container(*files)
    assert memory.host_bytes() == 0.7e9


def test_a_run_beyond_a_containers_limit_is_refused(container, train):
    container(*V2)
    with pytest.raises(UserError, match=r"the host has 0.56"):
        train({"agent.replay_size": 10**6})


def test_a_fit_beyond_the_memory_is_refused(container):
    container(*V2)
    log = pd.DataFrame(
        [(user, item, item % 2) for user in range(1500) for item in range(48)],
        columns=["user", "item", "click"],
    )
    with pytest.raises(UserError, match=r"This fit needs.*model.history"):
        jaxrec.fit(log, settings={"model.history": 1000, "model.encoder": "sasrec"})


@pytest.mark.parametrize("key", ["env.num_products", "env.K", "env.training_users"])
def test_a_world_beyond_the_memory_is_refused(key):
    with pytest.raises(UserError, match=f"This world needs.*{key}"):
        jaxrec.environment("recogym", {key: 2_000_000_000})


@pytest.mark.parametrize("spec", ["0:inf", "log:1:inf", "-inf:0", "nan:1", "-1e308:1e308", "1:1"])
def test_a_range_must_be_finite(train, spec):
    with pytest.raises(UserError, match="finite LOW:HIGH"):
        train(random={"agent.rate": spec})


def test_a_grid_whose_every_cell_is_skipped_is_refused(train):
    with pytest.raises(UserError, match=r"No cell.*no decomposed form"):
        train(grid={"agent": ["dueling-dqn"], "td": ["decomposed", "decomposed"]})
