"""A Gymnasium vector environment over any jaxrec environment, for other libraries' trainers."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from jax import Array

from jaxrec.core import tracing
from jaxrec.core.errors import UserError
from jaxrec.core.experience import Observation
from jaxrec.envs.protocol import Environment, State
from jaxrec.ops.arrays import rows
from jaxrec.ops.topk import best_items


class GymEnv(VectorEnv):
    """An observation is the user's profile, the mean features of the history and whatever the world
    reveals. An action is a preference vector:
    the slate is the items whose features have the largest product with it.

    An ended session restarts in the same step, and its last observation is in `info["final_obs"]`.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, env: Environment, sessions: int = 32) -> None:
        if sessions < 1:
            raise UserError("sessions must be at least 1.")
        self.state: State = None
        self.env, self.num_envs = jax.device_put(env), sessions
        features, seen = (
            env.catalogue.items.shape[1],
            jax.eval_shape(lambda: _flat(env, env.catalogue.blank(1))),
        )
        self.single_observation_space = Box(-np.inf, np.inf, seen.shape[1:])
        self.single_action_space = Box(-1, 1, (features,))
        self.observation_space = gymnasium.vector.utils.batch_space(self.single_observation_space, sessions)
        self.action_space = gymnasium.vector.utils.batch_space(self.single_action_space, sessions)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        if options:
            raise UserError("reset takes no options: sessions that end restart by themselves.")
        super().reset(seed=seed)
        self.key, key = jax.random.split(jax.random.key(self.np_random.integers(2**31)))
        self.state = self.env.reset(key, self.num_envs)
        return np.array(_flat(self.env, self.env.observe(self.state))), {}

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if np.shape(actions) != self.action_space.shape or not np.isfinite(actions).all():
            raise UserError(f"Actions must be finite numbers of shape {self.action_space.shape}.")
        self.key, self.state, seen = _step(self.env, self.key, self.state, jnp.asarray(actions, jnp.float32))
        observation, reward, left, timed_out, final, slate = map(np.array, seen)
        ended = left | timed_out
        info = {
            "final_obs": final,
            "_final_obs": ended,
            "final_info": {},
            "_final_info": ended,
            "slate": slate,
        }
        return observation, reward, left, timed_out, info


def _flat(env: Environment, observation: Observation) -> Array:
    present = (observation.history >= 0)[..., None]
    mean = (rows(env.catalogue.items, observation.history) * present).sum(1) / jnp.maximum(present.sum(1), 1)
    revealed = [
        x.reshape(len(mean), -1) for x in jax.tree.leaves((observation.features, observation.responses))
    ]
    return jnp.concatenate([env.catalogue.profiles(observation), mean, *revealed], 1, dtype=jnp.float32)


@tracing.jit
def _step(env: Environment, key: Array, state: State, actions: Array) -> tuple[Array, State, tuple]:
    key, step_key = jax.random.split(key)
    slate, _ = best_items(
        lambda some: some @ env.catalogue.items.T, actions, env.catalogue.slate_size, env.banned(state)
    )
    state, step = env.step(step_key, state, slate)
    observation, final = _flat(env, env.observe(state)), _flat(env, step.successor)
    return key, state, (observation, step.reward, step.left, step.timed_out, final, slate)
