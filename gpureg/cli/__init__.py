"""The `gpureg` command.

`arguments` parses the command line and calls a module of `commands`. That loads a `dataset` through
`readers`, fits it in `batches`, and passes the results to `output`.
"""

import errno
import io
import os
import re
import sys
from collections.abc import Sequence

from gpureg._lib.formatting import escape_text
from gpureg.cli import signals

# How DuckDB, C++, the threading module and the dynamic loader report a failed allocation.
_ALLOCATION_FAILURE = re.compile(
    "Out of Memory Error|bad_alloc|can't start new thread|failed to map segment|"
    "Cannot allocate memory"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    Without `arguments`, it parses `sys.argv`, and installs the process's signal handlers.
    """
    if arguments is None:
        signals.install_handlers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # This imports NumPy, so the handlers come first.
        from gpureg.cli.arguments import parse_arguments

        options = parse_arguments(arguments)
        status: int = options.run_command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has closed the pipe, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:  # This is raised only if the handlers are not installed.
        return 130
    except Exception as error:
        if _is_out_of_memory(error):
            message = "out of memory; free some, or pass fewer or smaller files in each run"
        elif isinstance(error, OSError | ValueError):
            message = escape_text(str(error))
        else:
            raise
        print(f"gpureg: {message}", file=sys.stderr)
        return 2
    return status


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether a failed allocation is `error` or among its causes."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        if not isinstance(error, ValueError) and _ALLOCATION_FAILURE.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False
