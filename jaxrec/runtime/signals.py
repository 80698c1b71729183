"""Ctrl-C and SIGTERM. Python hands signals to the main thread only, so on any other these do nothing."""

import inspect
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def cleanup_on_sigterm() -> Iterator[None]:
    """Lets `finally` blocks remove their scratch files before SIGTERM ends the process, as it still does.

    A handler that the user has set is left alone.
    """
    received: list[int] = []
    imports_outside = _imports_under_way(inspect.currentframe())

    def unwind(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if _imports_under_way(frame) <= imports_outside:
            raise SystemExit(128 + number)
        # An exception while a native library loads can abort the process, so ask again in a moment.
        threading.Timer(0.05, os.kill, (os.getpid(), number)).start()

    unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    try:
        with _handling([signal.SIGTERM] if unhandled else [], unwind):
            yield
    finally:
        if received:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM in the list that it yields, for a loop to act on. A second one interrupts."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    with _handling([signal.SIGINT, signal.SIGTERM], note):
        yield received


def _imports_under_way(frame: FrameType | None) -> int:
    """Counts the import system's frames. The verb itself may be running inside an import of the user's."""
    files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    return sum(file.startswith("<frozen importlib") for file in files)


@contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
