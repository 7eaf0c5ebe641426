"""From an MCPServer to its entry in the config."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.render import namespaces
from pillion_core import config
from tests.controller.objects import core, from_config_map, with_address
from tests.controller.render.files import Objects, refusal, render
from tests.support.kube.certificates import Authority
from tests.support.kube.manifests import from_secret, mcp_server, secret

URL = "http://127.0.0.1:1/mcp"
PORTS = [
    {"name": "metrics", "port": 9090},
    {"name": "http", "port": 8080},
    {"name": "https", "port": 8443},
    {"name": "tls", "port": 443, "appProtocol": "https"},
]
SERVICE = core("Service", "docs", spec={"ports": PORTS})


def only_server(*bodies):
    [server] = render(*bodies).config.servers
    return server


def at_service(**reference):
    return with_address(mcp_server("docs"), {"serviceRef": {"name": "docs", **reference}})


def keyed(source):
    return mcp_server("docs", url=URL, headers={"X-Key": source})


@pytest.mark.parametrize(
    ("reference", "url"),
    [
        ({}, "http://docs.default.svc:9090/"),
        ({"port": "http", "path": "mcp"}, "http://docs.default.svc:8080/mcp"),
        ({"port": 8080, "path": "/mcp"}, "http://docs.default.svc:8080/mcp"),
        ({"port": "8080", "path": "a/mcp/"}, "http://docs.default.svc:8080/a/mcp/"),
        ({"port": "https", "path": "a b?c=%20"}, "https://docs.default.svc:8443/a%20b?c=%20"),
        ({"port": 443, "namespace": "default"}, "https://docs.default.svc:443/"),
    ],
)
def test_a_service_becomes_a_url(reference, url):
    assert only_server(SERVICE, at_service(**reference)).url == url


def test_a_port_that_the_service_lacks_is_an_error():
    assert refusal(SERVICE, at_service(port="web")) == (
        'a.yaml: MCPServer docs: address: Service "docs" has no port "web" '
        "(it has: metrics 9090, http 8080, https 8443, tls 443)"
    )


def test_every_setting_reaches_the_entry():
    authority = Authority()
    pillion = {
        "retry": {"policy": "always"},
        "overrides": {"allow": ["*"], "require": ["X-User"], "keep": [" X-Team"]},
        "sessions": "shared",
        "tls": {"ca": from_config_map("trust", "ca.crt")},
        "tools": {"allow": ["get_*"], "deny": ["get_key "], "readOnly": True, "pin": True},
        "limits": {"maxConcurrentCalls": 2, "callsPerMinute": 60},
    }
    manifest = mcp_server(
        "docs",
        transport="sse",
        headers={"x-team": "first", "X-Team": " last "},
        timeout="1m30s",
        toolCallTimeout="500ms",
        pillion=pillion,
    )
    server = only_server(
        secret("address", {"url": f"{URL}\n"}),
        core("ConfigMap", "trust", data={"ca.crt": authority.certificate}),
        with_address(manifest, from_secret("address", "url")),
    )
    assert server == config.ServerConfig(
        "docs",
        source="default/docs",
        url=URL,
        secret_url=True,
        transport="sse",
        headers={"X-Team": "last"},
        ca=authority.certificate,
        timeout=90,
        tool_call_timeout=0.5,
        retry_policy="always",
        overrides=config.Overrides(("*",), ("X-User",), ("X-Team",)),
        sessions="shared",
        tools=config.ToolPolicy(("get_*",), ("get_key",), read_only=True, pins={}),
        limits=config.Limits(2, 60),
        requires=("limits", "pins", "required-overrides", "tool-policy"),
    )


def test_the_entry_names_the_headers_that_came_from_a_secret():
    headers = {
        "X-Key": from_secret("keys", "key"),
        "X-Team": from_config_map("settings", "team"),
        "X-Plain": "plain",
        "X-Absent": {"secretKeyRef": {"name": "absent", "key": "key", "optional": True}},
    }
    sources = secret("keys", {"key": "one"}), core("ConfigMap", "settings", data={"team": "blue"})
    server = only_server(*sources, mcp_server("docs", url=URL, headers=headers))
    assert (server.secret_headers, server.sessions) == (("X-Key",), "perClient")


def test_an_empty_allow_list_is_not_an_absent_one():
    server = only_server(mcp_server("docs", url=URL, pillion={"tools": {"allow": []}}))
    assert config.loads(config.dumps(config.build([server]))).servers[0].tools.allow == ()


def test_only_certificates_are_taken_from_a_ca_file():
    pair = Authority().issue("CN=docs", ["docs"])
    manifest = mcp_server("docs", url=URL, pillion={"tls": {"ca": from_secret("tls", "pem")}})
    bundle = (pair.key + pair.certificate).replace("\n", "\r\n")
    assert only_server(secret("tls", {"pem": bundle}), manifest).ca == pair.certificate
    assert "must hold certificates" in refusal(secret("tls", {"pem": pair.key}), manifest)


def test_only_the_access_token_is_taken_from_a_token_secret():
    tokens = {"access_token": "access", "refresh_token": "hunter2", "client_secret": "hunter2"}
    manifest = mcp_server("docs", url=URL, authorization={"tokenSecretRef": {"name": "tokens"}})
    rendered = render(secret("tokens", tokens), manifest).config
    assert rendered.servers[0].bearer == "access"
    assert b"hunter2" not in config.dumps(rendered)
    assert only_server(manifest).login == "pillion auth login docs -n default"


@pytest.mark.parametrize("value", ["key", "key\n", "key\r\n", " key ", "\ufeffkey"])
def test_a_value_is_trimmed(value):
    encoded = base64.b64encode(value.encode()).decode()
    for source, reference in [
        (secret("keys", {"key": value}), from_secret),
        (core("Secret", "keys", data={"key": encoded}), from_secret),
        (core("ConfigMap", "keys", data={"key": value}), from_config_map),
        (core("ConfigMap", "keys", binaryData={"key": encoded}), from_config_map),
    ]:
        assert only_server(source, keyed(reference("keys", "key"))).headers == {"X-Key": "key"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (secret("other", {}), 'Secret "keys" is not in namespace default'),
        (secret("keys", {"token": "hunter2"}), 'has no key "key" (it has: token)'),
        (secret("keys", {"key": "hunter2\nhunter2"}), 'key "key" of Secret "keys": the value has'),
        (secret("keys", {"key": "hunter2" * 3000}), "longer than"),
        (core("Secret", "keys", data={"key": "//79"}), "is not UTF-8"),
        (core("Secret", "keys", data={"key": "hunter2!"}), "Secret keys: data.key: must be base64"),
        (secret("keys", {"key": 123456}), "stringData.key: must be a string"),
        (
            secret("keys", {"key": "hunter2"}) | {"type": "kubernetes.io/service-account-token"},
            "ServiceAccount token",
        ),
    ],
)
def test_an_unusable_value_is_refused_without_being_shown(source, cause):
    message = refusal(source, keyed(from_secret("keys", "key")))
    assert cause in message
    assert "hunter2" not in message


def test_a_broken_server_is_withheld_and_the_others_are_rendered():
    objects = Objects(
        mcp_server("fine", url=URL),
        mcp_server("newer", url=URL, pillion={"restrictionOfTomorrow": True}),
        keyed(from_secret("absent", "key")),
    )
    servers = namespaces.render("team", objects).config().servers
    assert [(each.name, each.url, bool(each.withheld)) for each in servers] == [
        ("docs", "", True),
        ("fine", URL, False),
        ("newer", "", True),
    ]


@given(st.lists(st.integers(0, 900), max_size=12), st.integers(100, 4000))
def test_a_config_is_cut_to_fit_and_what_is_left_is_whole(sizes, limit):
    entries = [config.Agent(f"a{index}", prompt="x" * size) for index, size in enumerate(sizes)]
    whole = config.build([config.ServerConfig("docs", url=URL)], entries)
    fitted, cut = namespaces.fit(whole, limit)
    assert len(config.dumps(fitted)) <= limit
    assert bool(cut) == (len(config.dumps(whole)) > limit)
    served = [each for each in (*fitted.servers, *fitted.agents) if not each.withheld]
    assert served == [each for each in (*whole.servers, *whole.agents) if each not in cut]
