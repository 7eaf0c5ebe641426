"""A proxy whose servers have all been listed."""

import contextlib

import httpx2

from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


@contextlib.contextmanager
def ready_proxy(servers, **options):
    with Proxy(
        servers, "--wait-for", ",".join(each["name"] for each in servers), **options
    ) as proxy:
        wait_until(lambda: httpx2.get(f"{proxy.admin_url}/healthz").is_success, "every server")
        yield proxy
