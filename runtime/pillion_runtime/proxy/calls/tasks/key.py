"""The key that seals the ids of tasks. It must outlast the process, and no agent may have it.

In a pod it is in the config's Secret. Elsewhere it is the user's, and made when first needed.
"""

import contextlib
import os
import secrets
import tempfile
from functools import cache
from pathlib import Path

from pillion_core import conventions, log

MIN_BYTES = 16
MAX_BYTES = 1024


@cache
def load(config: Path) -> bytes:
    beside = config.with_name(conventions.TASK_KEY)
    try:
        return _read(beside if beside.exists() else _users_own())
    except (OSError, RuntimeError, ValueError) as error:
        log.warning("the ids of tasks will not outlast this process", reason=str(error))
        return secrets.token_bytes(32)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        key = file.read(MAX_BYTES).strip()
    if len(key) < MIN_BYTES:
        raise ValueError(f"{path} must hold at least {MIN_BYTES} random bytes")
    return key


def _users_own() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    path = Path(state, "pillion", conventions.TASK_KEY)
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A link appears whole and replaces nothing, so proxies that start together agree.
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
            draft.write(secrets.token_hex(32).encode())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path
