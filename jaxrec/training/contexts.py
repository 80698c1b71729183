"""Fits the features that learners name as their context."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp

from jaxrec.agents.base import Agent, Contextual
from jaxrec.envs.protocol import Environment
from jaxrec.features import fit_features


def context_names(agents: Iterable[Agent]) -> list[str]:
    return sorted({agent.context for agent in agents if isinstance(agent, Contextual) and agent.context})


def with_contexts(env: Environment, names: Iterable[str]) -> Environment:
    """`env` with these features in its catalogue. Missing ones are fitted on its training histories."""
    contexts, items = dict(env.catalogue.contexts), len(env.catalogue.items)
    for name in set(names) - contexts.keys():
        contexts[name] = jax.tree.map(jnp.asarray, fit_features(name, env.training_histories(), items))
    return env.replace(catalogue=env.catalogue.replace(contexts=contexts))
