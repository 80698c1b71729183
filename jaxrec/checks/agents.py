"""The contract of a learner."""

from typing import Any

import jax
import numpy as np

from jaxrec.agents import Agent, Weights
from jaxrec.checks.rules import SESSIONS, layout, require, require_world
from jaxrec.checks.slips import slips_explained
from jaxrec.core import tracing
from jaxrec.core.errors import UserError
from jaxrec.core.experience import Observation
from jaxrec.core.trees import require_storable
from jaxrec.envs.protocol import Environment
from jaxrec.training.carry import as_seen_by
from jaxrec.training.loop import HEALTHY, Loop


def check_agent(agent: Agent, env: Environment) -> None:
    """Checks that a learner trains under jit, stays finite, and gives valid slates that respect bans."""
    require_world(env)
    if not isinstance(agent, Agent):
        raise UserError("A check needs a learner with its settings: pass YourLearner(), not a class or name.")
    tracing.end_edition()
    loop, catalogue = Loop(env, agent, SESSIONS, batch=8), env.catalogue
    with slips_explained():
        start = loop.init(0)
    require_storable(start)
    require(
        layout(jax.eval_shape(lambda: loop.iterate(start, 0))[0]) == layout(start),
        "update must keep the state's structure, shapes and dtypes",
    )
    state = tracing.jit(Loop.advance)(loop, start, 0, 20)
    require(state.failed_at == HEALTHY, f"a metric was not finite in iteration {state.failed_at}")
    if isinstance(state.learner, Weights):
        require(
            not jax.tree.all(jax.tree.map(np.array_equal, start.learner.params, state.learner.params)),
            "no weight moved: the losses must depend on nets.online, and a batch holds only constants",
        )

    @jax.jit
    def slates(learner: Any, observation: Observation) -> Any:
        policy = agent.policy(learner)
        best, _ = agent.recommend(policy, catalogue, observation, catalogue.slate_size)
        others, _ = agent.recommend(policy, catalogue, observation, catalogue.slate_size, best)
        explored = agent.act(jax.random.key(1), learner, catalogue, observation, best).slate
        return agent.scores(policy, catalogue, observation), best, others, explored

    observation = as_seen_by(env, agent, agent.policy(state.learner)).observe(state.sessions)
    scores, best, *banning = jax.device_get(slates(state.learner, observation))
    require(scores.shape == (SESSIONS, len(catalogue.items)), "scores must have shape [sessions, items]")
    require(not np.isnan(scores).any(), "scores must not be NaN")
    for slate in (best, *banning):
        require(
            slate.shape == (SESSIONS, catalogue.slate_size), "a slate must have shape [sessions, slate size]"
        )
        require(((slate >= 0) & (slate < len(catalogue.items))).all(), "a slate must hold item numbers")
        require((np.diff(np.sort(slate)) > 0).all(), "a slate must not hold an item twice")
    for slate in banning:
        require(not (slate[:, :, None] == best[:, None]).any(), "banned items must not be shown")
