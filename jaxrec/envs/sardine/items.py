"""SARDINE's item tables."""

import importlib.metadata
from pathlib import Path

import numpy as np

from jaxrec.core.errors import UserError
from jaxrec.core.files import user_path
from jaxrec.envs.sardine.settings import FOCUSED_ITEMS, GENERATED, RERANK_ITEMS, SardineSettings


def item_table(settings: SardineSettings) -> np.ndarray:
    """[items, topics] the embeddings that `env_embedds` names."""
    name, shape = settings.env_embedds, (settings.num_items, settings.num_topics)
    if name == GENERATED:
        return _drawn(np.random.default_rng(settings.seed), shape)
    path = _in_package(name) if name in (FOCUSED_ITEMS, RERANK_ITEMS) else user_path(name)
    try:
        table = np.asarray(np.load(path), np.float32)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"Cannot read env.env_embedds, {path}, as a .npy table: {error}") from error
    if table.shape != shape:
        raise UserError(
            f"{name} has the shape {table.shape}, but env.num_items and env.num_topics are {shape}. "
            f"Change them, or set env.env_embedds={GENERATED} to draw a table of that shape."
        )
    if not (np.isfinite(table).all() and table.any()):
        raise UserError(f"{name} must hold finite numbers, not all of them 0.")
    return table


def _in_package(name: str) -> Path:
    try:
        return Path(
            str(importlib.metadata.distribution("sardine-rec").locate_file(f"sardine/embeddings/{name}"))
        )
    except importlib.metadata.PackageNotFoundError as error:
        raise UserError(
            'SARDINE\'s item tables come with its own package. Install it: pip install "jaxrec[sardine]"'
        ) from error


def _drawn(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Each item has 2 or 3 topics, and length 1."""
    ranks = random.permuted(np.broadcast_to(np.arange(shape[1]), shape), axis=1)
    table = random.random(shape) * (ranks < random.integers(2, 4, (shape[0], 1)))
    return (table / np.linalg.norm(table, axis=1, keepdims=True)).astype(np.float32)
