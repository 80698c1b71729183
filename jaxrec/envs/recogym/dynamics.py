"""What RecoGym's users do. Both the environment's `step` and the log generator are built from this.

Views change neither a user's interests nor the Markov chain. So when a user starts to browse, the length
of the visit and its outcome are drawn at once, and the views are owed. `browse` pays them off in blocks
of a fixed size, whoever they belong to: no softmax is spent on a user who is not browsing.

Shapes: B users, V views a block, H views of history, K dimensions of interest.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.envs.protocol import PADDING, Observation, where_sessions
from jaxrec.envs.recogym import sampling
from jaxrec.envs.recogym.settings import RecoGymSettings
from jaxrec.envs.recogym.world import World

HISTORY_LENGTH = 50


class Users(NamedTuple):
    omega: Array  # [B, K] interests at the latest event
    time: Array  # [B] of the latest event
    history: Array  # [B, H] views, with room at the end for those still owed
    owed: Array  # [B] views to come before the next impression
    leaving: Array  # [B] bool: the user stops after those views
    new: Array  # [B] bool: the next view is the user's first
    steady: Array  # [B] bool: interests do not drift before the next view

    def observation(self) -> Observation:
        return Observation(user=jnp.zeros_like(self.owed), history=self.history)


class Views(NamedTuple):
    owner: Array  # [V] a row of `Users`, or B where the block was not filled
    time: Array  # [V]
    item: Array  # [V]


class Dynamics(NamedTuple):
    settings: RecoGymSettings
    world: World

    def arrive(self, key: Array, count: int) -> Users:
        """New users, about to browse."""
        owed, leaving = self._visit(sampling.uniform(key, 2, count))
        return Users(
            omega=jnp.zeros((count, self.settings.K), jnp.float32),
            time=jnp.zeros(count, jnp.float32),
            history=jnp.full((count, HISTORY_LENGTH), PADDING, jnp.int32),
            owed=owed,
            leaving=leaving,
            new=jnp.ones(count, bool),
            steady=jnp.zeros(count, bool),
        )

    def browse(self, key: Array, users: Users, block: int) -> tuple[Users, Views]:
        """Draws the next `block` of the views owed, earlier rows first."""
        slot = jnp.arange(block)
        end = jnp.cumsum(users.owed)
        start = end - users.owed
        owner = jnp.searchsorted(end, slot, side="right", method="scan_unrolled")
        first = start[owner]
        opening = slot == first
        new = opening & users.new[owner]

        u = sampling.uniform(key, block, self.settings.K + 3)
        pause, drift = self._pause(u[:, 2])
        drift = jnp.where(opening & users.steady[owner], 0, drift)
        drift = jnp.where(new, self.settings.sigma_omega_initial, drift)
        moves = drift[:, None] * sampling.normal(u[:, 3:])
        time = users.time[owner] + _running_sums(jnp.where(new, 0, pause), first)
        omega = users.omega[owner] + _running_sums(moves, first)
        item = sampling.categorical(u[:, :2], self.world.view_logits(omega))

        column = HISTORY_LENGTH - (end[owner] - slot)  # negative for a view too old to be kept
        paid = jnp.clip(block - start, 0, users.owed)
        users = users._replace(
            omega=users.omega.at[owner].add(moves, mode="drop"),
            time=users.time.at[owner].max(time, mode="drop"),
            history=users.history.at[owner, column].set(item, mode="drop", wrap_negative_indices=False),
            owed=users.owed - paid,
            new=users.new & (paid == 0),
            steady=users.steady & (paid == 0),
        )
        return users, Views(owner, time, item)

    def finish_browsing(self, key: Array, users: Users, block: int) -> Users:
        """Draws all the views owed."""

        def one_block(carry: tuple[Array, Users]) -> tuple[Array, Users]:
            done, users = carry
            return done + 1, self.browse(jax.random.fold_in(key, done), users, block)[0]

        return jax.lax.while_loop(lambda carry: carry[1].owed.any(), one_block, (jnp.int32(0), users))[1]

    def wait(self, key: Array, users: Users) -> Users:
        """Lets the time before an impression pass."""
        drifting = self.settings.K if self.settings.change_omega_for_bandits else 0
        u = sampling.uniform(key, len(users.time), 1 + drifting)
        pause, drift = self._pause(u[:, 0])
        if drifting:
            users = users._replace(omega=users.omega + drift[:, None] * sampling.normal(u[:, 1:]))
        return users._replace(time=users.time + pause)

    def respond(self, key: Array, users: Users, item: Array) -> tuple[Users, Array, Array]:
        """Shows each user an `item` [B]. Returns the users, their clicks [B] and the click chances [B]."""
        settings = self.settings
        u = sampling.uniform(key, 4, len(item))
        chance = self.world.click_chance(users.omega, item)
        click = u[0] < chance
        drew_view = u[1] < settings.prob_bandit_to_organic
        drew_stop = 1 - u[1] < settings.prob_leave_organic

        # A click starts a visit whatever was drawn, but RecoGym has decided on drift by then.
        visiting = click | drew_view
        owed, leaving = self._visit(u[2:])
        owed = jnp.where(visiting, owed, 0)
        kept = jnp.arange(HISTORY_LENGTH) + owed[:, None]
        users = users._replace(
            history=jnp.take_along_axis(users.history, kept, axis=1, mode="fill", fill_value=PADDING),
            owed=owed,
            leaving=jnp.where(visiting, leaving, drew_stop),
            steady=~drew_view & (not settings.change_omega_for_bandits),
        )
        return users, click, chance

    def replace_users(self, key: Array, users: Users, gone: Array) -> Users:
        """Puts new users in the rows marked in `gone` [B]."""
        return where_sessions(gone, self.arrive(key, len(gone)), users)

    def _visit(self, u: Array) -> tuple[Array, Array]:
        """The number of views in a visit and whether the user then leaves, which are independent."""
        ending = self.settings.prob_organic_to_bandit + self.settings.prob_leave_organic
        return sampling.geometric(u[0], ending), u[1] * ending < self.settings.prob_leave_organic

    def _pause(self, u: Array) -> tuple[Array, Array]:
        """The time between two events, and the standard deviation of the drift during it."""
        settings = self.settings
        pause = jnp.ones_like(u)
        if settings.time_generator == "normal":
            pause = jnp.abs(settings.normal_time_mu + settings.normal_time_sigma * sampling.normal(u))
        return pause, settings.sigma_omega * jnp.where(pause == 0, 1, pause)


def _running_sums(values: Array, first: Array) -> Array:
    """Running sums of `values` [V, ...] that restart with each owner, whose opening slot is `first` [V]."""
    total = jnp.cumsum(values, axis=0)
    return total - total[first] + values[first]
