"""The process that runs the program, kept short at both ends: one photo should not wait."""

import atexit
import gc
import os
import sys


def launch() -> None:
    status = 1

    @atexit.register  # the first, so that it comes after every library's own
    def leave() -> None:
        """Python would go on to free each module and network, for a fifth of a second."""
        for stream in filter(None, [sys.stdout, sys.stderr]):
            stream.flush()
        os._exit(status)

    gc.set_threshold(50_000)  # imports make many objects and no garbage
    from visiontool.cli.app import main

    try:
        main()
    except SystemExit as end:
        status = int(end.code or 0)
        raise


if __name__ == "__main__":
    launch()
