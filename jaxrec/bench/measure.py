"""Wall time and peak memory of a block of code."""

import contextlib
import threading
import time
from collections.abc import Iterator

import psutil

SAMPLE_SECONDS = 0.2


@contextlib.contextmanager
def measured() -> Iterator[dict[str, float]]:
    """Fills in `seconds`, and `peak_gb`: the memory of child processes, or else of this one."""
    found, done, process = {"seconds": 0.0, "peak_gb": 0.0}, threading.Event(), psutil.Process()

    def watch() -> None:
        while True:
            with contextlib.suppress(psutil.Error):  # a child may end while it is being read
                used = sum(p.memory_info().rss for p in process.children() or [process])
                found["peak_gb"] = max(found["peak_gb"], used / 1e9)
            if done.wait(SAMPLE_SECONDS):
                return

    watcher, started = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        yield found
    finally:
        found["seconds"] = time.perf_counter() - started
        done.set()
        watcher.join()
