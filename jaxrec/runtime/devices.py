"""Starting JAX: a device for each CPU core, and the compilation cache."""

import contextlib
import os

import jax

from jaxrec.core.files import cache_folder


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def prepare() -> None:
    """Applies jaxrec's defaults wherever the user has made no choice. Safe to call again."""
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen:
        with contextlib.suppress(RuntimeError):  # JAX has started, as in a notebook: use its devices
            jax.config.update("jax_num_cpu_devices", cores())
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "programs"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def description() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"
