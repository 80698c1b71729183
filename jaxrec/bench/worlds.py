"""Times the standard worlds alone, as their own packages are timed: with a plain policy, and restarts."""

import statistics
import time
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array

from jaxrec.bench.training import REPEATS
from jaxrec.core import tracing
from jaxrec.envs.protocol import Environment, State
from jaxrec.envs.standard import random_slates, standard_worlds
from jaxrec.ops.topk import best_items
from jaxrec.runtime import devices
from jaxrec.store import lookup

STEPS = 200


def time_worlds(env: str | None, given: Mapping[str, Any]) -> pd.DataFrame:
    """Steps a second on all devices. Unless `env` names it, Coat is left out, since it needs a download."""
    devices.prepare()
    standard = standard_worlds()
    rows = []
    for name in [env] if env in standard else [name for name in standard if name != "coat"]:
        source = lookup.find(name)
        world = source.env(lookup.env_settings(source, given if env in standard else {}))
        rates = {f"{policy}_steps_per_s": _rate(world, policy) for policy in ("random", "oracle")}
        rows.append({"world": name} | rates)
    return pd.DataFrame(rows)


def _rate(world: Environment, policy: str) -> float:
    sessions = 1024 if devices.on_cpu() else 65_536
    copies = [jax.device_put(world, device) for device in jax.local_devices()]

    def once() -> float:
        started = time.perf_counter()
        jax.block_until_ready([_play(copy, policy, sessions) for copy in copies])
        return len(copies) * sessions * STEPS / (time.perf_counter() - started)

    once()
    return statistics.median(once() for _ in range(REPEATS))


def _earned(env: Environment, policy: str, sessions: int) -> Any:
    def step(state: State, key: Array) -> tuple[State, Any]:
        choose_key, step_key = jax.random.split(key)
        if policy == "random":
            slate = random_slates(env, choose_key, state)
        else:
            slate, _ = best_items(env.click_logits, state, env.catalogue.slate_size, env.banned(state))
        state, seen = env.step(step_key, state, slate)
        # Reading the observation keeps the compiler from leaving it out.
        return state, (seen.reward.sum(), jax.tree.map(jnp.sum, seen.successor))

    keys = jax.random.split(jax.random.key(0), STEPS + 1)
    return jax.lax.scan(step, env.reset(keys[0], sessions), keys[1:])[1]


_play = tracing.jit(_earned, static_argnums=(1, 2))
