"""RecoGym's parameters, under RecoGym's names."""

import warnings
from typing import ClassVar

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings, setting

WIDEST = 1e4  # of any scale, so that float32 scores stay finite
UNUSED = "Accepted, and without effect, as in RecoGym."


class RecoGymSettings(Settings):
    """The defaults are Table 2 of the value-distribution paper, with seed 42."""

    # The floats that change the world's tables or the catalogue, so that runs cannot share them.
    structural: ClassVar[tuple[str, ...]] = (
        "sigma_mu_organic",
        "sigma_omega_initial",
        "sigma_omega",
        "normal_time_mu",
        "normal_time_sigma",
    )

    random_seed: int = setting(42, "Seed of the world.", low=0)
    num_products: int = setting(1000, "Items in the catalogue.", low=2)
    K: int = setting(50, "Dimensions of a user's interests.", low=1)
    number_of_flips: int = setting(650, "Pairs of similar items that swap their appeal as adverts.", low=0)
    normalize_beta: bool = setting(False, "Scale each item's click vector to unit length.")
    sigma_mu_organic: float = setting(2.0, "Spread of the items' popularity.", low=0, high=WIDEST)

    sigma_omega_initial: float = setting(1.0, "Spread of a new user's interests.", low=0, high=WIDEST)
    sigma_omega: float = setting(0.2, "Drift of interests in a unit of time.", low=0, high=WIDEST)
    change_omega_for_bandits: bool = setting(True, "Interests drift before impressions as well as views.")
    time_generator: str = setting(
        "normal", "Time between events: 1, or the size of a normal draw.", choices=("default", "normal")
    )
    normal_time_mu: float = setting(1.0, "Mean of that normal draw.", low=-WIDEST, high=WIDEST)
    normal_time_sigma: float = setting(1.0, "Standard deviation of that normal draw.", low=0, high=WIDEST)

    prob_organic_to_bandit: float = setting(0.25, "Chance of an impression after a view.", low=1e-4, high=1)
    prob_bandit_to_organic: float = setting(0.05, "Chance of a view after an impression.", low=0, high=1)
    prob_leave_organic: float = setting(0.01, "Chance of leaving after any event.", low=1e-6, high=1)

    prob_leave_bandit: float = setting(0.01, UNUSED, low=0, high=1)
    num_users: int = setting(100, UNUSED, low=0)
    num_clusters: int = setting(2, UNUSED, low=0)
    phi_var: float = setting(0.1, UNUSED, low=0)
    with_ps_all: bool = setting(False, "Must be false: logs hold the propensity of the shown item only.")

    training_users: int = setting(10_000, "Users in the organic log that features are fitted on.", low=2)

    def check(self) -> None:
        for name in ("prob_organic_to_bandit", "prob_bandit_to_organic"):
            total = getattr(self, name) + self.prob_leave_organic
            if total > 1 + 1e-9:
                raise UserError(f"env.{name} and env.prob_leave_organic sum to {total:g}, more than 1.")
        if self.with_ps_all:
            raise UserError("env.with_ps_all is not supported: logs hold the shown item's propensity only.")
        for name in self.kinds():
            if self.rule(name).help == UNUSED and getattr(self, name) != getattr(RecoGymSettings, name):
                hint = " Both states leave with env.prob_leave_organic." * (name == "prob_leave_bandit")
                warnings.warn(f"env.{name} has no effect, as in RecoGym.{hint}", stacklevel=3)
