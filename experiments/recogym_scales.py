"""Time and memory to write RecoGym logs at the three scales of the value-distribution paper's Table 6."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from experiments.common import Experiment
from jaxrec.envs.recogym import RecoGym, RecoGymSettings, generate_log, write_log

SCALES = [(1000, 10_000), (1000, 50_000), (5000, 100_000)]  # items, users
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def measure(settings: RecoGymSettings, users: int) -> dict[str, float]:
    """Creating the world compiles the generator, so writing shows the steady speed."""
    start = time.perf_counter()
    env = RecoGym.create(settings)
    created = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        rows = write_log(generate_log(env, users), Path(folder) / "log.csv")
        written = time.perf_counter()
    return {
        "items": settings.num_products,
        "users": users,
        "rows": rows,
        "create_seconds": round(created - start, 1),
        "write_seconds": round(written - created, 1),
        "cpu_seconds": round(time.process_time(), 1),
        "events_per_second": round(rows / (written - created)),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT / 1e9, 2),
    }


def main(experiment: Experiment) -> None:
    if experiment.quick:
        rows = [measure(experiment.settings, 300)]
    else:
        jobs = [(experiment.settings.replace(num_products=items), users) for items, users in SCALES]
        # A new process for each, so that its peak memory is its own.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            rows = pool.starmap(measure, jobs, chunksize=1)
    experiment.save_table("recogym_scales", pd.DataFrame(rows))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
