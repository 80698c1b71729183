"""Starting JAX: a device for each CPU core."""

import contextlib
import os

import jax


def cores() -> int:
    """Those that this process may use."""
    return os.process_cpu_count() or 1


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def prepare() -> None:
    """Makes each CPU core a device, unless the user has chosen a number or JAX has started."""
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen:
        with contextlib.suppress(RuntimeError):  # JAX has started, as in a notebook: use its devices
            jax.config.update("jax_num_cpu_devices", cores())


def description() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"
