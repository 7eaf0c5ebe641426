"""The containers of the stdio servers that a pod names, and who may mount what."""

import pytest

from pillion_core.runner import RunnerSettings
from pillion_webhook.inject.settings import PullSecret, Settings
from tests.webhook.build import container, decide, inject, named, pod, proxy, refusal

WORK = {"name": "work", "mountPath": "/work"}
VOLUMES = [{"name": "work", "emptyDir": {}}]
SHARING = {"run": "files", "run-volumes": "work"}
FILES = "pillion-run-files"


def sharing(*mounts, ask=SHARING, volumes=VOLUMES, agent=None, **spec):
    agent = container(volumeMounts=list(mounts) or [WORK], **(agent or {}))
    return pod(agent, ask=ask, volumes=volumes, **spec)


def order(raw):
    return [each["name"] for each in raw["spec"]["initContainers"]]


def mounted(each):
    return {mount["name"] for mount in each.get("volumeMounts", [])}


def test_each_server_mounts_only_its_own_and_the_sidecar_only_their_sockets():
    raw = inject(pod(ask={"run": " a, b,a"}))
    assert order(raw) == ["pillion-run-a", "pillion-run-b", "pillion-proxy"]
    for name in "ab":
        own = {f"pillion-{kind}-{name}" for kind in ("run", "home", "sock")}
        assert mounted(named(raw, f"pillion-run-{name}")) == own
    assert mounted(proxy(raw)) == {"pillion-config", "pillion-sock-a", "pillion-sock-b"}
    assert not mounted(named(raw, "agent"))
    assert "AGENT_MCP_URL" not in str(named(raw, "pillion-run-a"))


def test_a_pod_that_names_no_server_gets_nothing_of_the_runners():
    settings = Settings(runner=RunnerSettings(image_pull_secrets=("mirror",)))
    assert "imagePullSecrets" not in inject(pod(), settings)["spec"]
    assert decide(pod(ask={"run": ""})).patch == decide(pod()).patch


def test_a_pull_secret_that_both_images_need_is_added_once():
    runner = RunnerSettings(image_pull_secrets=("both", "runner"))
    settings = Settings(image_pull_secrets=(PullSecret("both"),), runner=runner)
    added = inject(pod(ask={"run": "a"}), settings)["spec"]["imagePullSecrets"]
    assert added == [{"name": "both"}, {"name": "runner"}]


def test_a_volume_is_mounted_as_the_agent_has_it_and_used_as_the_agents_user():
    mounts = [WORK | {"subPath": "a"}, {"name": "work", "mountPath": "/tmp/", "readOnly": True}]
    user = {"runAsUser": 1000, "runAsGroup": 0, "privileged": True}
    server = named(inject(sharing(*mounts, agent={"securityContext": user})), FILES)
    assert server["volumeMounts"][-2:] == mounts
    assert "/tmp" not in [mount["mountPath"] for mount in server["volumeMounts"]]
    assert {key: server["securityContext"].get(key) for key in user} == {
        "runAsUser": 1000,
        "runAsGroup": None,
        "privileged": None,
    }


def test_servers_start_after_a_mesh_and_after_what_fills_their_volume():
    clone = container("clone", volumeMounts=[{"name": "work", "mountPath": "/target"}])
    mesh, other = container("istio-proxy", restartPolicy="Always"), container("other")
    assert order(inject(sharing(initContainers=[mesh, other]))) == [
        *("istio-proxy", FILES, "pillion-proxy", "other")
    ]
    raw = inject(sharing(initContainers=[mesh, clone, other]))
    assert order(raw) == ["istio-proxy", "pillion-proxy", "clone", FILES, "other"]
    assert named(raw, FILES)["volumeMounts"][-1] == WORK
    waiting = sharing(ask=SHARING | {"wait-for": "files"}, initContainers=[clone])
    assert "starts after the sidecar" in refusal(waiting)


def test_the_memory_annotation_sets_the_limit_and_lowers_a_request_above_it():
    raw = inject(pod(ask={"run": "files", "run-memory": "128Mi"}))
    assert named(raw, FILES)["resources"] == {
        "requests": {"cpu": "100m", "memory": "128Mi"},
        "limits": {"cpu": "1", "memory": "128Mi"},
    }


def test_the_longest_names_fit_and_stay_apart():
    names = ["a" * 253, "a" * 252, "a.b", "a-b"]
    spec = inject(pod(ask={"run": ",".join(names)}))["spec"]
    for group, count in (("initContainers", 5), ("volumes", 13)):
        found = {each["name"] for each in spec[group]}
        assert len(found) == count
        assert all(len(name) <= 63 and "." not in name for name in found)


TOKEN_VOLUME = {"name": "work", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}


@pytest.mark.parametrize(
    ("raw", "said"),
    [
        (pod(ask={"run": "My Files"}), "cannot be an MCPServer's name"),
        (pod(ask={"run": "$(NAME)"}), "cannot be filled in"),
        (pod(ask={"run": ",".join(map(str, range(17)))}), "more than 16"),
        (pod(ask={"run": "a", "servers": "b"}), "add it to pillion.dev/servers"),
        (pod(ask={"run": "a", "run-memory": "256m"}), "check its unit"),
        (pod(ask={"run": "a", "run-volume": "work"}), "did you mean pillion.dev/run-volumes"),
        (pod(labels={"pillion.dev/run": "a"}), "is an annotation, not a label"),
        (pod(container("pillion-run-a"), ask={"run": "a"}), "rename yours"),
        (pod(ask={"run": "a"}, volumes=[{"name": "pillion-sock-a", "nfs": {}}]), "rename yours"),
        (sharing(ask={"run-volumes": "work"}), "there are none"),
        (sharing(ask=SHARING | {"run-volumes": "wrok"}), "no container of the agent's mounts"),
        (sharing(WORK | {"subPathExpr": "$(POD)"}), "use subPath"),
        (sharing(WORK | {"mountPath": "/usr/local/"}), "mount it elsewhere"),
        (sharing(WORK | {"mountPath": "/pillion/settings"}), "mount it elsewhere"),
        (sharing(volumes=[TOKEN_VOLUME]), "holds an API token"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(raw, said):
    assert said in refusal(raw)


@pytest.mark.parametrize("path", ["/app", "/usr/src/app", "/opt/data", "/library", "/home/agent"])
def test_the_usual_places_for_an_agents_files_are_free(path):
    mount = WORK | {"mountPath": path}
    assert mount in named(inject(sharing(mount)), FILES)["volumeMounts"]


@pytest.mark.parametrize(
    "fields",
    [
        {"volumeMounts": [{"name": "pillion-sock-files", "mountPath": "/s"}]},
        {"volumeMounts": [{"name": "pillion-home-files", "mountPath": "/s"}]},
        {"volumeMounts": [{"name": FILES, "mountPath": "/s"}]},
        {"volumeMounts": [{"name": "renamed", "mountPath": "/s"}]},
        {"envFrom": [{"secretRef": {"name": "pillion-run-other"}}]},
        {"env": {"KEY": {"secretKeyRef": {"name": "pillion-run-other", "key": "key"}}}},
    ],
)
def test_no_other_container_gets_a_servers_socket_or_settings(fields):
    volumes = [{"name": "renamed", "secret": {"secretName": "pillion-run-other"}}]
    assert "of a stdio server" in refusal(
        pod(container(**fields), ask={"run": "files"}, volumes=volumes)
    )
    running = inject(pod(ask={"run": "files"}, volumes=volumes))
    running["spec"]["ephemeralContainers"] = [container("debugger", **fields)]
    assert "of a stdio server" in refusal(running)


def test_a_debugger_may_not_target_a_server():
    running = inject(pod(ask={"run": "files"}))
    running["spec"]["ephemeralContainers"] = [container("debugger", targetContainerName=FILES)]
    assert "targets the container of a stdio server" in refusal(running)


def test_a_copy_of_an_injected_pod_is_admitted_with_or_without_its_init_containers():
    whole = inject(sharing())
    assert decide(whole).patch == []
    bare = whole | {"spec": {**whole["spec"], "initContainers": []}}
    assert inject(bare)["spec"] == whole["spec"]
    whole["metadata"]["annotations"]["pillion.dev/run"] = "files,more"
    assert "original manifest" in refusal(whole)
