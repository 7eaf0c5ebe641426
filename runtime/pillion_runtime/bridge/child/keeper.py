"""Ends the servers' process groups if the bridge is killed before it can end them itself.

The bridge runs this file as a program. It writes a group's id to the keeper's standard input when
the group starts, and the negated id when the group has ended. That pipe closes however the bridge
ends. Only the standard library may be imported here.
"""

import os
import signal
import sys
import time

GRACE_SECONDS = 2.0
POLL_SECONDS = 0.02


def signal_group(group: int, number: int) -> bool:
    """Whether the group still had a process. Signal 0 only asks."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def main() -> None:
    groups = set()
    for number in map(int, sys.stdin.buffer):
        if number > 0:
            groups.add(number)
        else:
            groups.discard(-number)
    deadline = time.monotonic() + GRACE_SECONDS
    groups = {group for group in groups if signal_group(group, signal.SIGTERM)}
    while groups and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        groups = {group for group in groups if signal_group(group, 0)}
    for group in groups:
        signal_group(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
