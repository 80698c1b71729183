"""How much memory this process may still use."""

from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

from jaxrec.core.errors import UserError

GB = 1e9
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By version of Linux's control groups: the folder, the files of limit and usage, and the reclaimable cache.
CGROUP_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def host_bytes() -> float:
    """What is free under the machine's limit, a container's or Slurm job's, and `ulimit -v`."""
    return max(min(psutil.virtual_memory().available, *_control_group_room(), _address_room()), 0)


def accelerator_bytes() -> float:
    """What jaxrec lets itself use of one accelerator, or 0 on a CPU."""
    stats = jax.local_devices()[0].memory_stats()
    return 0.7 * stats["bytes_limit"] if stats else 0


def require_memory(need: float, room: float, job: str, advice: str) -> None:
    """Refuses a job before it starts, where the system would kill it without a word later."""
    if need > room:
        raise UserError(f"{job} needs about {need / GB:,.1f} GB, and {room / GB:,.1f} GB is free. {advice}")


def _control_group_room() -> Iterator[int]:
    """The room in this process's control group, and in each one above it."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    groups = {controllers: Path(path) for _, controllers, path in (line.split(":", 2) for line in lines)}
    for controller, limit, usage, cache in CGROUP_FILES:
        own = groups.get(controller, Path("/"))
        for group in (own, *own.parents):
            folder = CGROUPS / controller / group.relative_to("/")
            if (folder / limit).exists() and (most := (folder / limit).read_text().strip()).isdecimal():
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield int(most) - int((folder / usage).read_text()) + int(stats.get(cache, 0))


def _address_room() -> float:
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return limit - process.memory_info().vms if limit > 0 else float("inf")
