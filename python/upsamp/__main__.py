"""The `upsamp` command."""

import _signal  # type: ignore[import-not-found]
import sys

from . import _native


def main() -> int:
    # Python's own handler would only take note of Ctrl-C. `signal` takes as long to import as a small job to run.
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    return _native.command(["upsamp", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
