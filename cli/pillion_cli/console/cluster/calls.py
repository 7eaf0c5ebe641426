"""The recent calls of several pods, as one list."""

import asyncio
from collections.abc import Sequence

from pillion_cli.cluster import access
from pillion_cli.console import call_log, views
from pillion_cli.console.shared_views import sentence
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources.kinds import Key

MAX_PODS = 20
MAX_CALLS = 500


async def recent(kube: Kube, pods: Sequence[Key]) -> views.Calls:
    """From the first of `pods`, since each costs the API server a read of its log."""
    problems: dict[str, None] = {}
    if len(pods) > MAX_PODS:
        cut = (
            f"Only the newest {MAX_PODS} of {len(pods):,} pods were read; choose a pod for its own."
        )
        problems[cut] = None

    async def read(namespace: str, pod: str) -> list[views.Call]:
        try:
            return await call_log.read_pod(kube, namespace, pod)
        except KubeError as error:
            why = f"Pod {namespace}/{pod}: {access.reworded(error)}"
            if error.status == 403:
                why = f"Calls are in logs, so ask for the right to get pods/log in {namespace}."
            problems[sentence(why)] = None
            return []

    found = await asyncio.gather(*(read(*key) for key in pods[:MAX_PODS]))
    calls = sorted((call for each in found for call in each), key=lambda c: c.at, reverse=True)
    return views.Calls(calls=tuple(calls[:MAX_CALLS]), problems=tuple(problems))
