"""`pillion check -f` fails on what files can show, and passes what a pull request rightly lacks."""

import copy
import json
import random
import socket

import pytest
import yaml

from tests.cli.checks import setups
from tests.cli.checks.setups import POD, POLICY, SOUND, agent, deployment, resource, server, space
from tests.cli.invoking import invoke
from tests.support.kube import helm, manifests
from tests.support.processes import ROOT

KEY_FIELD = "spec.headers[0].value.valueFrom.secretKeyRef"
EXAMPLES = sorted([*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("examples/*/mcp.json")])
FOLDERS = sorted({path.parent for path in EXAMPLES if path.suffix == ".yaml"})


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*_):
        raise AssertionError("check -f used the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def check(objects, *flags):
    done = invoke(
        "check", "-f", "-", "-o", "json", *flags, input="\n".join(map(json.dumps, objects))
    )
    assert "never-printed" not in done.output
    found = json.loads(done.stdout)["checks"]
    assert done.exit_code == any(each["result"] == "failure" for each in found)
    return [each for each in found if each["result"] != "ok"]


def results(objects, *flags):
    return [each["result"] for each in check(objects, *flags)]


def test_a_sound_set_up_has_no_finding():
    assert check(SOUND) == check([space(), *SOUND]) == []


@pytest.mark.parametrize("case", setups.BROKEN)
def test_each_broken_set_up_is_found_at_its_field(case):
    added, expected = setups.BROKEN[case]
    found = check([*SOUND, *added], "--broker")
    assert setups.has(found, added[-1], *expected), found
    assert all(each["object"]["file"] == "standard input" and each["fix"] for each in found)


@pytest.mark.parametrize(("added", "field"), setups.NEED_BROKER)
def test_what_needs_the_broker_fails_only_if_there_is_known_to_be_none(added, field):
    for flags, result in ((["--no-broker"], "failure"), ([], "unknown")):
        found = check([*SOUND, *added], *flags)
        assert setups.has(found, added[-1], result, field, "needs the broker"), found
    assert not any("broker" in each["message"] for each in check([*SOUND, *added], "--broker"))


@pytest.mark.long
@pytest.mark.parametrize("enabled", [True, False])
def test_the_charts_output_says_whether_there_is_a_broker(enabled):
    chart = helm.template({"broker": {"enabled": enabled}}, "--skip-tests")
    own = [setups.within("team", each) for each in (*SOUND, server("gated", approval=[{}]))]
    assert results([*chart, *own]) == ([] if enabled else ["failure"])


def service(name="docs", port=8000):
    spec = {"selector": {"app": name}, "ports": [{"name": "http", "port": port}]}
    return resource("Service", name, "v1", spec=spec)


ONLY_IN_FILES = [
    ([server("typo", key="doc"), manifests.secret("doc5", {"key": "x"})][::-1], KEY_FIELD, "doc5"),
    ([manifests.secret("k", {"keys": "x"}), server("a", key="k")], KEY_FIELD, 'write "keys"'),
    (
        [manifests.secret("k-5f6g7h8k9m", {"key": "x"}), server("a", key="k")],
        KEY_FIELD,
        "Kustomize",
    ),
    ([service(), manifests.mcp_server("a")], "spec.address.valueFrom.serviceRef", 'Service "a"'),
    ([service(), server("a", url="http://docs:9000/mcp")], "spec.address.value", "no port 9000"),
    ([server("a", url="docs:8000")], "spec.address", "full URL"),
    ([server("a", denny=["x"])], f"{POLICY}.denny", "unknown field"),
    ([server("a", rules=[{"require": "args."}])], f"{POLICY}.rules[0].require", "not compile"),
    ([server(deny=["other"])], "metadata.name", "differs"),
    ([space(), manifests.stdio_server("a", npm="a@1.0.0")], "spec.pillion.run", "pillion.dev/run"),
    ([agent("a", "dosc-search")], "spec.tools[0]", "SERVER-TOOL"),
    ([agent("a", "docs-delete-page")], "spec.tools", "it has no tools"),
    ([agent("a", allow=["wiki__*"])], f"{POLICY}.allow", "fits none"),
    ([agent("a", "docs-search", deny=["doc__x"])], f"{POLICY}.deny[0]", 'write "docs__x"'),
    (
        [agent("a", "docs-search", rules=[{"tools": ["serch"], "require": "true"}])],
        f"{POLICY}.rules[0].tools[0]",
        'write "search"',
    ),
    ([agent("a", "docs-search", spec={"modelRef": {"name": "big"}})], "spec.modelRef", '"big"'),
    ([setups.mcp_tool("a", "wiki", "search")], "spec.mcp.mcpServerRef", '"wiki"'),
    ([setups.http_tool(url="http://{host}/a")], "spec.http.url", ""),
    ([setups.model("a", url="nowhere")], "spec.config.openai.baseUrl", "full URL"),
    ([setups.query(target="raeder")], "spec.target.name", 'write "reader"'),
    ([setups.query(memory={"name": "m"})], "spec.memory", "no Memory"),
    ([resource("MCPServers", "a")], "kind", 'write "MCPServer"'),
    ([resource("Agent", "a", "pillion.dev/v1alpha1")], "apiVersion", "ark.mckinsey.com/v1alpha1"),
    ([space(mode=None)], "metadata.labels[pillion.dev/inject]", "get no sidecar"),
    ([space(mode="true")], "metadata.labels[pillion.dev/inject]", "neither"),
    ([space(servers="docs")], "metadata.annotations[pillion.dev/servers]", "pod template"),
    (
        [space(mode="opt-in"), deployment("a", servers="docs")],
        "spec.template.metadata.labels[pillion.dev/inject]",
        "opt-in",
    ),
    (
        [setups.within("hub", server("wiki", key=None)), space(**{"import": "hub/wiki"})],
        "metadata.annotations[pillion.dev/import]",
        "shareWith",
    ),
]


@pytest.mark.parametrize(("added", "field", "words"), ONLY_IN_FILES)
def test_what_a_cluster_would_report_in_a_status_fails_at_its_field(added, field, words):
    found = check([*SOUND, *added], "--broker")
    assert setups.has(found, added[-1], "failure", field, words), found


def test_an_invalid_object_is_not_blamed_on_those_that_name_it():
    assert results([*SOUND, server("wiki", denny=[]), deployment("a", servers="wiki")]) == [
        "failure"
    ]


def test_an_absent_secret_is_not_checked_until_it_is_vouched_for():
    assert results(SOUND[1:]) == ["unknown"]
    assert results(SOUND[1:], "--exists", "secret/docs") == []
    assert results(SOUND[1:], "--exists", "secrets/*") == []
    assert results([*SOUND[1:], deployment("a", agent="no")]) == ["unknown", "failure"]


def sealed(key):
    secret = resource("Secret", "docs", "v1", data={key: "ENC[AES256_GCM,data:x]"}, sops={})
    bitnami = resource("SealedSecret", "docs", "bitnami.com/v1alpha1")
    spec = {"target": {"name": "docs"}, "data": [{"secretKey": key}]}
    external = resource("ExternalSecret", "other", "external-secrets.io/v1", spec=spec)
    return secret, bitnami | {"spec": {"encryptedData": {key: "x"}}}, external


@pytest.mark.parametrize(("right", "wrong"), [*zip(sealed("key"), sealed("token"), strict=True)])
def test_a_sealed_secret_counts_and_its_keys_are_checked(right, wrong):
    assert results([right, *SOUND[1:]]) == []
    assert results([wrong, *SOUND[1:]]) == ["failure", "failure"]


def test_an_address_and_a_ca_from_absent_secrets_hide_no_other_fault():
    private = server(
        "wiki", deny=["wikki__x"], pillion={"tls": {"ca": manifests.from_secret("a", "ca")}}
    )
    private["spec"]["address"] = {"valueFrom": manifests.from_secret("a", "url")}
    assert [each["field"] for each in check([*SOUND, private], "--exists", "secret/a")] == [
        f"{POLICY}.deny[0]"
    ]


def test_what_the_controller_makes_need_not_be_in_the_files():
    gate = {"tools": ["docs__getPage", "list_pages"]}
    lister = agent("lister", "docs-getpage", "docs-list-pages", "notes-read", approval=[gate])
    login = server("tracker", key=None, readOnly=True)
    login["spec"]["authorization"] = {"tokenSecretRef": {"name": "tracker-oauth"}}
    notes = manifests.stdio_server("notes", npm="notes@1.0.0", pillion={"tools": {"deny": ["x*"]}})
    found = server("billing", key=None, pillion={"oauth": {"mode": "workload"}})
    assert check([*SOUND, lister, login, notes, found], "--broker") == []


def test_objects_that_are_kept_elsewhere_can_be_named():
    app = deployment("a", servers="wiki", models="big")
    users = [app, deployment("b", agent="writer"), agent("c", "wiki-search", "lookup")]
    assert set(results([*SOUND, *users])) == {"failure"}
    names = "mcpserver/wiki", "model/big", "agent/writer", "tool/lookup"
    assert check([*SOUND, *users], *(f"--exists={name}" for name in names)) == []


def test_an_import_from_a_namespace_that_the_files_lack_is_not_checked():
    importing = [space(**{"import": "hub/wiki"}), *SOUND, deployment("a", servers="wiki")]
    assert results(importing) == ["unknown"]
    assert results(importing, "--exists", "mcpserver/wiki") == []


def test_a_workload_alone_is_judged_by_the_webhook_but_not_by_its_names():
    assert results([deployment(servers="docs")]) == ["unknown"]
    assert results([deployment(servers="Docs")]) == ["failure"]
    assert results([space(), deployment(servers="docs")]) == ["failure"]


def test_other_namespaces_and_other_projects_kinds_are_left_alone():
    monitor = setups.within("monitoring", deployment("nodes", spec={"hostPID": True}))
    foreign = resource("Agent", "a", "agents.example.com/v1", spec={"tools": 1})
    own = [setups.within("team", each) for each in SOUND]
    assert check([*own, monitor, foreign, resource("Secret", "x", "v1", data={"a": "?"})]) == []


@pytest.mark.parametrize(
    ("plural", "others", "is_warned"),
    [
        ("models", [server()], True),
        ("tools", [server()], False),
        ("tools", SOUND, True),
        ("queries", SOUND, False),
        ("queries", [*SOUND, deployment("executor", agents="*")], True),
    ],
)
def test_a_right_to_write_is_a_warning_where_it_can_redirect_a_credential(
    plural, others, is_warned
):
    holder = deployment("holder", spec={"automountServiceAccountToken": True})
    found = check([*others, holder, *setups.granted(plural)], "--broker")
    field = "spec.template.spec.serviceAccountName"
    assert setups.has(found, holder, "warning", field, f"write {plural.title()}") == is_warned


def test_a_server_in_an_injected_pod_is_a_warning():
    found = check([*SOUND, service("wiki"), manifests.mcp_server("wiki"), deployment("wiki")])
    assert ["runs in an injected pod" in each["message"] for each in found] == [True]


def test_the_text_names_the_file_the_object_and_the_field(tmp_path):
    (tmp_path / "apps").mkdir()
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump_all(SOUND))
    (tmp_path / "apps/app.yaml").write_text(yaml.safe_dump(deployment("a", agent="no")))
    done = invoke("check", "-f", tmp_path)
    assert done.exit_code == 0 and "pass -R" in done.stdout
    assert invoke("check", "--strict", "-f", tmp_path).exit_code == 1
    done = invoke("check", "-R", "-f", tmp_path)
    assert done.exit_code == 1
    assert f"{tmp_path}/apps/app.yaml: Deployment a: {POD}[pillion.dev/agent]\n" in done.stdout


@pytest.mark.parametrize("text", ["", "# helm failed\n", "a: [", "replicas: 2"])
def test_input_that_is_empty_or_no_manifest_fails_as_a_finding(text):
    done = invoke("check", "-f", "-", "-o", "json", input=text)
    assert (done.exit_code, json.loads(done.stdout)["checks"][0]["check"]) == (1, "file")


@pytest.mark.parametrize(
    "flags", [["-f-", "-A"], ["--broker"], ["-f-", "--exists=pod/a"], ["-f-", "--exists=agent/*"]]
)
def test_flags_that_cannot_apply_are_refused(flags):
    assert invoke("check", *flags).exit_code == 2


@pytest.mark.parametrize("path", [*EXAMPLES, *FOLDERS], ids=lambda p: str(p.relative_to(ROOT)))
def test_each_example_passes(path):
    done = invoke("check", "-f", path)
    assert done.exit_code == 0, done.output


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("rounds", [40, pytest.param(2000, marks=pytest.mark.long)])
def test_a_wrong_value_anywhere_gives_findings_and_never_a_traceback(rounds):
    chance = random.Random(rounds)
    cases = [added for added, *_ in (*setups.BROKEN.values(), *ONLY_IN_FILES, *setups.NEED_BROKER)]
    cases += [
        list(sealed("key")),
        [*setups.granted("models"), deployment("a", spec={"automountServiceAccountToken": True})],
    ]
    for _ in range(rounds):
        added = copy.deepcopy(chance.choice(cases))
        owner, key = chance.choice(list(places(chance.choice(added))))
        owner[key] = chance.choice([None, "", "x", 7, True, [], [None], {}, {"name": 1}, "\x1b["])
        assert all(each["fix"] for each in check([*SOUND, *added]))
