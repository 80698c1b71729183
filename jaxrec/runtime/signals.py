"""Ctrl-C and SIGTERM. Python hands signals to the main thread only, so on any other these do nothing."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def cleanup_on_sigterm() -> Iterator[None]:
    """Lets `finally` blocks remove their scratch files before SIGTERM ends the process, as it still does.

    A handler that the user has set is left alone.
    """
    received: list[int] = []

    def unwind(number: int, _: Any) -> None:
        received.append(number)
        raise SystemExit(128 + number)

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


@contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
