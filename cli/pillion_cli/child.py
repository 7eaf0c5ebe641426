"""A `pillion` command as a child that ends with its parent. `local.children` runs this module."""

import json
import os
import signal
import sys
import threading

from pillion_cli.main import main


def _end_with_parent() -> None:
    # Standard input is a pipe from the parent, which closes even if the parent is killed.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    # These come after Python has started, so that a server's PYTHONPATH does not apply to Pillion.
    words, variables = json.loads(sys.stdin.buffer.readline())
    os.environ.update(variables)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    main([*sys.argv[1:], *words])
