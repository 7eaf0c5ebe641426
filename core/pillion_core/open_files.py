"""The number of files and sockets that this process may have open."""

import resource


def allow(wanted: int) -> None:
    """Raises the soft limit as far as the hard one lets it. Some runtimes start with 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, wanted)), hard))
