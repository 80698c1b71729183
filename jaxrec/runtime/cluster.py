"""Processes that train together, on one machine or several. With a single process, all of this is trivial."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxrec.core.errors import UserError
from jaxrec.runtime.devices import prepare


def connect(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins this process to others that run the same command on a shared folder. Call it first.

    Process 0 listens on `coordinator` (HOST:PORT) only. With no arguments, Slurm or a TPU pod is detected.
    """
    given = [value is not None for value in (coordinator, processes, process_id)]
    if any(given) and not (all(given) and 0 <= (process_id or 0) < (processes or 0)):
        raise UserError("Give a coordinator, the number of processes and a process id below that number.")
    prepare()
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator,
        )
    except (ValueError, RuntimeError) as error:
        raise UserError(f"Cannot join the cluster: {error}") from error


def is_main_process() -> bool:
    """Only process 0 writes files and prints."""
    return jax.process_index() == 0


def to_host(tree: Any) -> Any:
    """Whole NumPy copies of arrays that may be spread over processes."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def agree(*numbers: int) -> list[int]:
    """The largest of each number over all processes, so that they act alike. Also waits for them all."""
    if jax.process_count() == 1:
        return list(numbers)
    _require_equal_devices()
    return np.asarray(multihost_utils.process_allgather(np.array(numbers, np.int32))).max(0).tolist()


def on_main_process(action: Callable[[], object]) -> None:
    """Process 0 acts once all have arrived, and the others wait for it and stop if it fails."""
    agree(0)
    try:
        if is_main_process():
            action()
    except Exception:
        agree(1)
        raise
    if agree(0)[0]:
        raise UserError("Process 0 has stopped; its output gives the cause.")


def _require_equal_devices() -> None:
    """JAX's exchanges between processes assume it. All see every device, so all refuse together."""
    counts = Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        found = ", ".join(str(counts[process]) for process in sorted(counts))
        raise UserError(
            f"Every process needs the same number of devices, and these have {found}. On CPUs, set "
            f"JAX_NUM_CPU_DEVICES={min(counts.values())} for each; on GPUs, set CUDA_VISIBLE_DEVICES."
        )
