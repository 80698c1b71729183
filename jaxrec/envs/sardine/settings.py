"""SARDINE's parameters, under its own names. The defaults are those of SlateTopK-Bored."""

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings, setting

FOCUSED_ITEMS, RERANK_ITEMS = "item_embeddings_focused_small.npy", "item_embeddings_rerank.npy"
GENERATED = "none"


class SardineSettings(Settings):
    changeable = (
        *("episode_length", "rel_penalty", "click_model", "env_propensities", "diversity_threshold"),
        *("recent_items_maxlen", "boredom_threshold", "boredom_moving_window", "boredom_type"),
    )

    observation: str = setting(
        "ideal", "`partial` hides the user's embedding and timers.", choices=("ideal", "partial")
    )
    num_items: int = setting(1000, "Items in the catalogue.", low=1, high=10**6)
    num_topics: int = setting(10, "Topics, which are the dimensions of an embedding.", low=5, high=1000)
    env_embedds: str = setting(
        FOCUSED_ITEMS, "The item table: one of `sardine-rec`'s, a path to a .npy file, or `none` to draw one."
    )
    seed: int = setting(0, "Draws that table.", low=0)
    slate_size: int = setting(10, "Items shown in a step.", low=1, high=100)
    episode_length: int = setting(100, "Steps in a session.", low=1, high=10**6)

    env_offset: float = setting(0.65, "The score at which relevance is a half.")
    env_slope: float = setting(100.0, "How sharply relevance rises with the score.", low=0)
    rel_threshold: float = setting(-1.0, "If not negative, relevance is 1 above this score and else 0.")
    rel_penalty: bool = setting(False, "Halve relevance for each bored topic.")
    env_alpha: float = setting(1.0, "Scales every click probability.", low=0, high=1)
    click_model: str = setting(
        "tdPBM",
        "Positions are examined from the top, from both ends, or as `env_propensities` says.",
        choices=("tdPBM", "mixPBM", "given"),
    )
    click_prop: float = setting(0.85, "How examination falls with each position.", low=0, high=1)
    env_propensities: tuple[float, ...] = setting((), "The chance of examining each position.", low=0, high=1)
    diversity_threshold: int = setting(4, "Items of one topic that make a slate monotonous.", low=1)
    diversity_penalty: float = setting(1.0, "Divides the click probabilities of such a slate.", low=1)

    env_omega: float = setting(1.0, "The share of the user's embedding that a click keeps.", low=0, high=1)
    recent_items_maxlen: int = setting(10, "Clicks that count towards boredom.", low=1, high=1000)
    boredom_threshold: int = setting(5, "Recent clicks on one topic that bore the user.", low=1)
    boredom_moving_window: int = setting(5, "Steps that a click counts for, and that boredom lasts.", low=1)
    boredom_type: str = setting(
        "user_car",
        "A bored user loses all interest (`user_car`), or that in the topic.",
        choices=("user_car", "user_tloi"),
    )

    def check(self) -> None:
        if self.slate_size > self.num_items:
            raise UserError("env.slate_size must be at most env.num_items.")
        if len(self.env_propensities) != (self.slate_size if self.click_model == "given" else 0):
            raise UserError(
                "env.click_model=given and env.env_propensities go together, with a number for each position."
            )
