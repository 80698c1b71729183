"""How far a fitted simulator can be trusted: what its users do, beside what the real ones went on to do."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core import tracing
from jaxrec.core.experience import Observation
from jaxrec.data.events import Events
from jaxrec.envs.slate.env import SlateEnv
from jaxrec.evaluation.counting import counting_slates
from jaxrec.evaluation.real import K, Questions, RealClicks
from jaxrec.ops.topk import best_allowed, without

HEAD = 0.1  # the share of the catalogue that counts as popular


def held_against_real(env: SlateEnv, events: Events) -> dict[str, Any]:
    """The entries `real` and `trust` of a simulator's report, or none if no clicks are held out."""
    items = len(env.catalogue.items)
    if (real := RealClicks.of(events, items)) is None:
        return {}
    exam = real.held_out
    counts = np.bincount(events.item[events.training_clicks()], minlength=items)
    popular = np.zeros(items, bool)
    popular[np.argsort(-counts, kind="stable")[: max(round(HEAD * items), 1)]] = True
    slates, on_popular, on_earlier = map(np.asarray, _ask(env, exam.questions, jnp.asarray(popular)))

    # Each user weighs as much in the simulated shares as in the real ones.
    clicks = exam.truth.sum(1)
    start, end = np.asarray(exam.questions.start), np.asarray(exam.questions.end)
    asked = np.repeat(np.arange(len(start), dtype=np.int64), end - start)
    users, later = exam.truth.nonzero()
    again = np.isin(
        users.astype(np.int64) << 32 | later, asked << 32 | exam.questions.clicked[events.between(start, end)]
    )
    shares = {
        "popular_share": (popular[later].mean(), np.average(on_popular, weights=clicks)),
        "repeat_share": (again.mean(), np.average(on_earlier, weights=clicks)),
    }
    rivals, own = counting_slates(events, exam), exam.marks(slates)["ndcg"]
    leads = {name: own - exam.marks(theirs)["ndcg"] for name, theirs in rivals.items()}
    return {
        "real": {name: exam.figures(x) for name, x in (rivals | {"oracle": slates}).items()}
        | {
            "users": len(slates),
            "lead_se": {name: float(x.std() / len(x) ** 0.5) for name, x in leads.items()},
        },
        "trust": {name: {"real": float(a), "simulated": float(b)} for name, (a, b) in shares.items()},
    }


@tracing.jit
def _ask(env: SlateEnv, questions: Questions, popular: Array) -> tuple[Array, Array, Array]:
    """The oracle's slates [P, K], and [P] the shares of clicks on `popular` and on earlier clicked items.

    The shares are those that a user who was shown the whole catalogue would give.
    """

    def answer(observation: Observation, seen: Array) -> tuple[Array, Array, Array]:
        logits = env.response.click_logits(observation)
        chances = env.chance(without(logits, seen[:, max(seen.shape[1] - env.remembered, 0) :]))
        chances /= chances.sum(1, keepdims=True) + 1e-30
        new = jnp.maximum(without(chances, seen), 0).sum(1)
        return (
            best_allowed(logits, min(K, logits.shape[1]), seen)[0],
            chances @ popular,
            jnp.maximum(1 - new, 0),
        )

    return questions.map(answer, env.catalogue.history_length)
