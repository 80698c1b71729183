"""The eight worlds of SARDINE 1.0.8 (Deffayet et al., 2024). They differ only in their default settings."""

import types
from typing import Any

from jaxrec.envs.sardine.env import Sardine
from jaxrec.envs.sardine.settings import RERANK_ITEMS, SardineSettings

__all__ = ["Sardine", "SardineSettings"]

RERANK = {
    "num_items": 10,
    "env_embedds": RERANK_ITEMS,
    "episode_length": 10,
    "env_offset": 0.3,
    "env_slope": 5.0,
    "click_prop": 0.7,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "SingleItem-Static": {"slate_size": 1, "boredom_threshold": 11},
    "SingleItem-Uncertain": {"slate_size": 1, "boredom_threshold": 11, "env_slope": 10.0},
    "SingleItem-BoredInf": {"slate_size": 1, "env_omega": 0.95},
    "SlateTopK-Bored": {},
    "SlateTopK-BoredInf": {"env_omega": 0.95},
    "SlateTopK-Uncertain": {"env_omega": 0.95, "env_slope": 10.0},
    "SlateRerank-Static": RERANK | {"boredom_threshold": 11},
    "SlateRerank-Bored": RERANK | {"boredom_threshold": 4},
}


def _subclass(base: type, name: str, annotations: dict[str, Any], members: dict[str, Any]) -> type:
    body = {"__module__": __name__, "__annotations__": annotations} | members
    return types.new_class(name.replace("-", ""), (base,), exec_body=lambda namespace: namespace.update(body))


for _name, _defaults in VARIANTS.items():  # a subclass with a `name` registers itself
    _kinds = {key: SardineSettings.kinds()[key] for key in _defaults}
    _settings = _subclass(SardineSettings, f"{_name}Settings", _kinds, _defaults)
    _subclass(Sardine, _name, {"settings": _settings}, {"name": f"sardine/{_name}"})
