"""A real Redis in cluster mode is refused, and not retried for ever."""

import asyncio

import pytest
from click.testing import CliRunner

from pillion_cli.main import main
from pillion_core.errors import PillionError
from pillion_runtime.agent import metrics, settings
from pillion_runtime.agent.main import work
from tests.agent.redis_server import RedisServer
from tests.support.processes import free_port
from tests.support.waiting import eventually


@pytest.fixture
def store(tmp_path):
    options = "--cluster-enabled", "yes", "--cluster-port", free_port()
    with RedisServer(tmp_path, options=options) as server:
        yield server


async def test_a_worker_stops_at_its_start_even_while_it_has_no_tools(model, store):
    own = {
        "TASK_QUEUE_URL": store.url,
        "AGENT_MCP_URL": f"http://127.0.0.1:{free_port()}/mcp",
        "AGENT_HEALTH_PORT": str(free_port()),
    }
    with pytest.raises(PillionError, match="is a Redis Cluster"):
        await work(*settings.for_worker(model.variables() | own))


async def test_a_worker_that_started_before_redis_stops_when_it_gets_there(store, new_agent):
    store.kill()
    port = free_port()
    own = {"TASK_QUEUE_URL": store.url, "AGENT_HEALTH_PORT": str(port), "AGENT_LEASE_SECONDS": "1"}
    before = errors()
    working = asyncio.create_task(work(*settings.for_worker(new_agent().variables | own)))
    await eventually(lambda: errors() > before)
    await asyncio.to_thread(store.start)
    with pytest.raises(PillionError, match="is a Redis Cluster"):
        await working


def errors():
    return next(iter(metrics.QUEUE_ERRORS.collect())).samples[0].value


@pytest.mark.parametrize("database", ["", "/3"])
def test_submit_queues_nothing(store, database):
    store.client.execute_command("CLUSTER ADDSLOTS", *range(16384))
    done = CliRunner().invoke(main, ["agent", "submit", "x", "--queue", store.url + database])
    assert (done.exit_code, store.client.dbsize()) == (1, 0)
    assert "is a Redis Cluster" in done.stderr
