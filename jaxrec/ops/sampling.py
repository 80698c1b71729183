"""Random draws that cost far less than a random number for every choice."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import norm


def below(key: Array, shape: tuple[int, ...], limit: Array | int) -> Array:
    """Whole numbers from 0 to `limit` - 1, from half the random bits that `jax.random.randint` takes.

    The bias is at most `limit` in 2³².
    """
    return (jax.random.bits(key, shape, jnp.uint32) % jnp.uint32(limit)).astype(jnp.int32)


def distinct(key: Array, sessions: int, choices: int, count: int) -> Array:
    """[sessions, count] different numbers below `choices`, uniformly and in random order."""
    turn = jnp.arange(count)[:, None]
    drawn = below(key, (count, sessions), choices - turn)

    # Each draw is a rank among the choices still left. Working backwards, later ones step over it.
    def step_over(drawn: Array, earlier: Array) -> tuple[Array, None]:
        return drawn + ((turn > earlier) & (drawn >= drawn[earlier])), None

    return jax.lax.scan(step_over, drawn, jnp.arange(count - 1), reverse=True)[0].T


def one_of(draw: Array, chances: Array) -> Array:
    """[B, K] bool: the outcome that a uniform `draw` [B] falls on, or none if it is past all `chances`."""
    reached = draw[:, None] < chances.cumsum(1)
    return jnp.arange(chances.shape[1]) == (~reached).sum(1, keepdims=True)


def squashed_normal(key: Array, mean: Array, log_deviation: Array) -> tuple[Array, Array]:
    """tanh of a normal draw [B, F], and its log density [B]. Gradients pass through both."""
    raw = mean + jnp.exp(log_deviation) * jax.random.normal(key, mean.shape, mean.dtype)
    return jnp.tanh(raw), squashed_log_density(raw, mean, log_deviation)


def squashed_log_density(raw: Array, mean: Array, log_deviation: Array) -> Array:
    """[B] at tanh(`raw`)."""
    log_slope = 2 * (jnp.log(2.0) - raw - jax.nn.softplus(-2 * raw))  # of tanh, exact even where it is flat
    return (norm.logpdf(raw, mean, jnp.exp(log_deviation)) - log_slope).sum(-1)
