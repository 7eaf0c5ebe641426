"""`pillion proxy` as a child that ends with its parent. `local.local_proxy` runs this module."""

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
    threading.Thread(target=_end_with_parent, daemon=True).start()
    main(["proxy", *sys.argv[1:]])
