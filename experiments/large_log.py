"""Time and peak memory of loading (reading, filtering, cutting) and fitting logs of the largest public sizes.

The logs are generated in a temporary folder. Each is written and loaded in a process of its own, so that
the peak is that of one load, imports included. A load is the median of three.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from scipy.special import ndtr

import jaxrec
from experiments.common import Experiment
from jaxrec.data import load_dataset

BLOCK_ROWS = 1_000_000
KUAIRAND_RATES = {
    "is_click": 0.44,
    "is_like": 0.017,
    "is_follow": 0.001,
    "is_comment": 0.003,
    "is_forward": 0.001,
    "is_hate": 0.001,
    "long_view": 0.31,
    "is_profile_enter": 0.019,
    "is_rand": 0.0,
}


def long_tailed(rng: np.random.Generator, population: int, size: int) -> np.ndarray:
    """Numbers below `population`, of which a few are very common and most are rare."""
    return (population * rng.random(size) ** 3).astype(np.int64)


def log_normal(rng: np.random.Generator, population: int, size: int) -> np.ndarray:
    """Numbers below `population`, whose chances of being drawn are log-normal with a deviation of 2.2."""
    return ((population - 1) * ndtr(rng.normal(2.2, 1, size))).astype(np.int64)


def spelt(numbers: np.ndarray, prefix: str, digits: int) -> pa.Array:
    """Each number as a distinct text of fixed length, in no order."""
    scattered = pa.array(numbers * 7_919_993 % 10**digits).cast(pa.string())
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(scattered, digits, "0"), "")


def amazon_books(rng: np.random.Generator, rows: int, size: int) -> dict[str, Any]:
    """`size` of `rows` reviews in the 2018 layout, with about 3.5 a user and 17 an item, timed to the day."""
    return {
        "item": spelt(log_normal(rng, rows // 10, size), "", 10),
        "user": spelt(log_normal(rng, rows * 3 // 2, size), "A", 13),
        "rating": pa.array(["1.0", "2.0", "3.0", "4.0", "5.0"]).take(4 - long_tailed(rng, 5, size)),
        "time": 86_400 * rng.integers(10_000, 17_800, size),
    }


def kuairand_1k(rng: np.random.Generator, rows: int, size: int) -> dict[str, Any]:
    """`size` of `rows` impressions of 1,000 users, with about 2.7 a video, in KuaiRand's 19 columns."""
    unread = [
        "date",
        "hourmin",
        "play_time_ms",
        "duration_ms",
        "profile_stay_time",
        "comment_stay_time",
        "tab",
    ]
    return {
        "user_id": rng.integers(1000, size=size),
        "video_id": long_tailed(rng, rows * 53 // 100, size),
        "time_ms": 1_649_400_000_000 + rng.integers(31 * 86_400_000, size=size),
        **{name: (rng.random(size) < rate).astype(np.int8) for name, rate in KUAIRAND_RATES.items()},
        **{name: rng.integers(100_000, size=size) for name in unread},
    }


# name -> generator, whether the file has a header, and the rows to try by default
SHAPES = {
    "amazon-books": (amazon_books, False, [5_000_000, 50_000_000]),
    "kuairand-1k": (kuairand_1k, True, [11_700_000]),
}


def write_log(path: Path, shape: str, rows: int) -> None:
    generate, has_header, _ = SHAPES[shape]
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK_ROWS):
            block = pa.table(generate(rng, rows, min(BLOCK_ROWS, rows - start)))
            options = pyarrow.csv.WriteOptions(include_header=has_header and not start, quoting_style="none")
            pyarrow.csv.write_csv(block, file, options)


def measure(path: Path, fit: bool) -> dict[str, float]:
    """Of loading the log, or of all that `jaxrec fit` does."""
    start = time.perf_counter()
    if fit:
        report = jaxrec.fit(path, path.with_name("simulator")).report
        found = {"passes": report["epochs"]}
    else:
        data = load_dataset(path)
        found = {"kept": data.interactions, "users": len(data.user_ids), "items": len(data.item_ids)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return found | {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(experiment: Experiment) -> None:
    found = []
    cases = [(shape, rows) for shape, (*_, sizes) in SHAPES.items() for rows in sizes]
    for shape, rows in [("amazon-books", 100_000)] if experiment.quick else cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "log.csv"
            in_new_process(write_log, path, shape, rows)
            repeats = 1 if experiment.quick else 3
            loads = pd.DataFrame([in_new_process(measure, path, False) for _ in range(repeats)])
            row = {"shape": shape, "rows": rows, "file_gb": path.stat().st_size / 1e9, **loads.median()}
            row |= {"fastest": loads["seconds"].min(), "slowest": loads["seconds"].max()}
            found.append(row | {f"fit_{name}": x for name, x in in_new_process(measure, path, True).items()})
    experiment.save_table("large_log", pd.DataFrame(found).round(2))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
