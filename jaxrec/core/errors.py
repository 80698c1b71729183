"""The exceptions that a user is meant to see."""

import difflib
import shlex
from collections.abc import Iterable
from pathlib import Path


class UserError(ValueError):
    """Bad input. The command line prints the message alone and exits with 2."""


class MeaninglessError(UserError):
    """Settings that are each valid but mean nothing together. A grid over learners skips them."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, and it was saved."""

    def __init__(self, run: Path, signal: int) -> None:
        super().__init__(f"Stopped and saved. Continue with: {resume_command(run)}")
        self.exit_code = 128 + signal


def resume_command(run: Path) -> str:
    """Quoted, so that it can be pasted into a shell whatever the path holds."""
    return f"jaxrec train --resume {shlex.quote(str(run))}"


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the nearest one that does."""
    known = sorted(known)
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
    return UserError(f"Unknown {kind} {name!r}. {hint}")
