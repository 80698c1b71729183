"""The command line: it parses, calls the Python API and prints."""

import atexit
import gc
import sys
import warnings

from jaxrec.cli.commands import app
from jaxrec.core.errors import UserError


def main() -> None:
    # Importing and tracing make many objects that live on. Scanning them again and again takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
    try:
        app(prog_name="jaxrec")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
