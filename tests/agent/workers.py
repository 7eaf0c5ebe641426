"""`pillion agent` as a process."""

import httpx2

from tests.support.processes import PILLION, free_port


def start_worker(spawn, model, store, provider="openai", **variables):
    port = free_port()
    given = {"TASK_QUEUE_URL": store.url, "AGENT_HEALTH_PORT": str(port), **variables}
    worker = spawn(*PILLION, "agent", env=model.variables(provider) | given)
    worker.get = lambda path: probe(worker, port, path)
    return worker


def probe(worker, port, path):
    """The status and the text, or None while nothing listens."""
    assert worker.popen.poll() is None, "the worker exited"
    try:
        response = httpx2.get(f"http://127.0.0.1:{port}{path}", timeout=30)
    except httpx2.ConnectError:
        return None
    return response.status_code, response.text.strip()
