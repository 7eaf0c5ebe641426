"""What the controller tells the broker, and which sidecars may use it."""

from pillion_controller.render import broker_servers, selections
from pillion_core import config
from pillion_kube.resources.kinds import MCP_SERVER

URL = "https://127.0.0.1/mcp"


class Objects:
    def __init__(self, **oauth):
        self._servers = [
            {
                "metadata": {"name": name, "namespace": "team", "uid": name},
                "spec": {"address": {"value": URL}, "pillion": {"oauth": options}},
            }
            for name, options in oauth.items()
        ]

    def all(self, kind, namespace):
        return self._servers if kind is MCP_SERVER else []

    def get(self, kind, namespace, name):
        return {"metadata": {"name": name}, "data": {"own": "b3du", "other": "b3RoZXI="}}


def test_the_broker_gets_only_the_keys_that_servers_for_users_name():
    def client(key, secret="clients"):
        return {"clientID": "id", "clientSecretRef": {"name": secret, "key": key}}

    objects = Objects(
        notes={"mode": "perUser", "sendResource": True, **client("own")},
        loop={"mode": "perUser", **client("own", "pillion-broker-servers")},
        shared=client("other"),
        broken={"mode": "perUser", "later": "field"},
    )
    data = broker_servers.dumps(broker_servers.render("team", objects))
    entries = {name: broker_servers.loads(value) for name, value in data.items()}
    values = {name: entry.values for name, entry in entries.items()}
    assert values == {"notes": {"clients/own": "own"}, "loop": {}}
    assert entries["notes"].oauth["sendResource"] is True


def test_a_name_gives_users_tokens_only_where_it_means_the_mcpserver():
    notes = config.ServerConfig("notes", "owner/theirs", URL, identity=config.Identity("perUser"))
    agents = [
        config.Agent("reader", tools=(config.ToolRef("notes", "read"),)),
        config.Agent("own", mcp_servers=(config.InlineServer("notes", URL),)),
        config.Agent("idle"),
    ]
    rendered = config.build([notes, config.ServerConfig("files", "team/files", URL)], agents)
    published = selections.loads(selections.dumps(rendered))
    for flags in ({}, {"--servers": "notes"}, {"--agent": "reader"}):
        assert published.taking_users("notes", flags) == ("owner", "theirs")
    inline = f'[{{"name": "notes", "url": "{URL}"}}]'
    for flags in (
        {"--servers": "files"},
        {"--agent": "own"},
        {"--agent": "idle"},
        {"--inline": inline},
    ):
        assert published.taking_users("notes", flags) is None
    assert published.taking_users("files", {}) is None
