"""Each example learns what it is there to show."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrec
from examples import own_encoder  # noqa: F401  (registers its name)
from examples.n_step import NStepDqn
from examples.on_policy import Ppo
from examples.own_environment import BAIT, SLOW_BURNER, Bait
from examples.own_optimiser import ClippedDqn
from examples.revenue import Revenue
from jaxrec import Loop
from jaxrec.agents import AGENTS

PAPER = {"presets": False, "env.repeats": True}
FAST = {
    "width": 8,
    "critic_widths": (16,),
    "replay_size": 256,
    "sigma": 0.5,
    "tau": 0.05,
    "q_rate": 0.01,
    "td": "standard",
}


@jax.jit
def first_choice(loop, iterations):
    policy = loop.agent.policy(loop.advance(loop.init(0), 0, iterations).learner)
    start = loop.env.observe(loop.env.reset(jax.random.key(0), 1))
    return loop.agent.recommend(policy, loop.env.catalogue, start, 1)[0][0, 0]


@pytest.mark.parametrize(
    ("agent", "iterations"),
    [(Ppo(width=8), 100), (ClippedDqn(**FAST), 1000), (AGENTS["dqn"](**FAST, encoder="latest"), 1000)],
    ids=["on_policy", "own_optimiser", "own_encoder"],
)
def test_it_waits_for_a_delayed_reward_unless_gamma_is_zero(agent, iterations):
    for gamma, best in [(0.9, SLOW_BURNER), (0.0, BAIT)]:
        assert first_choice(Loop(jaxrec.environment(Bait), agent.replace(gamma=gamma)), iterations) == best


def test_n_steps_see_a_delayed_reward_that_a_frozen_target_hides():
    class FrozenTarget(NStepDqn):
        def policy(self, state):
            return state.params

    for steps, best in [(2, SLOW_BURNER), (1, BAIT)]:
        agent = FrozenTarget(**FAST | {"tau": 1e-9}, steps=steps)
        assert first_choice(Loop(jaxrec.environment(Bait), agent), 1000) == best


def test_the_optimiser_clips_and_slows_down():
    optimiser, weights = ClippedDqn(anneal=0.0).optimiser(), {"encoder": jnp.zeros(4)}
    start = optimiser.init(weights)
    step, (_, adam, schedule) = optimiser.update({"encoder": jnp.full(4, 100.0)}, start)
    np.testing.assert_allclose(adam.mu["encoder"], 0.1 * 0.5, rtol=1e-5)  # a gradient of norm 1
    late = (*start[:2], schedule._replace(count=jnp.int32(30_000)))
    np.testing.assert_allclose(
        optimiser.update({"encoder": jnp.ones(4)}, late)[0]["encoder"], 0.1 * step["encoder"], rtol=1e-4
    )


def test_the_revenue_wrapper_changes_what_is_learned_and_keeps_ids_and_references(train, demo, monkeypatch):
    clicks, revenue = (
        train(
            {"run": {"eval_sessions": 512, "evaluate_every": 2000, "log_every": 2000}} | PAPER,
            env=env,
            agent="dqn",
            seeds=1,
            iterations=2000,
        )
        for env in ("demo", "revenue:demo")
    )
    monkeypatch.setattr(Revenue, "tables", None)  # the run has stored them
    revenue = jaxrec.load(revenue.path)
    assert revenue.evaluate()["reward"].tolist() == revenue.results["reward"].tolist()
    monkeypatch.undo()

    paid, unpaid = revenue.results.iloc[0], clicks.evaluate("revenue:demo").iloc[0]
    assert paid["reward"] > unpaid["reward"]
    assert paid["reward"] / paid["depth"] > 1.2 * unpaid["reward"] / unpaid["depth"]
    assert revenue.references["oracle"] > revenue.references["constant"] > revenue.references["popular"]
    slate = revenue.recommend()
    assert slate["title"].tolist() == [demo.ids.titles[demo.ids.items.index(item)] for item in slate["item"]]


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("examples/*.py")), ids=lambda x: x.stem
)
def test_examples_use_only_names_of_the_api_reference(path):
    reference = (path.parents[1] / "docs/api.md").read_text()
    imported = re.findall(r"^from jaxrec\S* import (.*)", path.read_text(), re.MULTILINE)
    assert imported and all(
        re.search(rf"\b{name}\b", reference) for line in imported for name in line.split(", ")
    )
