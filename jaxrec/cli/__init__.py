"""The command line: it parses, calls the Python API and prints."""

import sys
import warnings

from jaxrec.cli.commands import app
from jaxrec.errors import UserError


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
    try:
        app(prog_name="jaxrec")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
