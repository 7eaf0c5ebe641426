"""The last release's own sidecar, in a namespace that has Models."""

import pytest

from tests.models.objects import agent, key_secret, model, override
from tests.models.sidecar import Sidecar
from tests.proxy.rules.test_last_release import last_release  # noqa: F401


@pytest.mark.long
def test_it_serves_the_agents_tools_and_relays_nothing(last_release, provider):  # noqa: F811
    inline = [{"name": "docs", "url": f"{provider.url}/mcp"}]
    helper = agent(overrides=[override("X-Team", "a")], mcpServers=inline)
    bodies = key_secret(), model("default", url=provider.base_url("openai")), helper
    with Sidecar(bodies, "--agent=helper", env=last_release) as sidecar:
        status = sidecar.get("/status").json()
        assert (status["problems"], status["config"]["error"]) == ([], None)
        assert [server["name"] for server in status["servers"]] == ["docs"]
        assert sidecar.post("/models/default/chat/completions", {}).status_code == 404
