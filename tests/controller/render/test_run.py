"""A stdio server's settings and pod, and what `pillion render` makes of it."""

import pytest

from pillion_controller.render import run, run_objects
from pillion_core.runner import RunnerSettings
from pillion_kube.resources.kinds import DEPLOYMENT
from pillion_kube.resources.mcpserver import MCPServer
from tests.controller.objects import core
from tests.controller.render.files import Objects, refusal, render
from tests.support.kube.manifests import from_secret, secret, stdio_server


def workload(settings=None, **fields):
    server = MCPServer.parse(stdio_server("notes", **fields))
    spec = server.spec.pillion.run
    launch = run.launch(server, spec, Objects())
    objects = run_objects.as_service(server, spec, launch, b"", "key", settings or RunnerSettings())
    return objects[DEPLOYMENT]["spec"]


def test_references_are_filled_in_and_values_from_secrets_are_marked():
    absent = {"secretKeyRef": {"name": "absent", "key": "key", "optional": True}}
    env = {"TOKEN": from_secret("notes", "token"), "URL": "x://$(TOKEN)", "ABSENT": absent}
    manifest = stdio_server(
        "notes", pypi="a@1.0", args=["$(URL)", "$$(URL)"], env=env, pillion={"sessions": "shared"}
    )
    manifest["metadata"]["namespace"] = "team"
    server = MCPServer.parse(manifest)
    lookup = Objects(core("Secret", "notes", data={"token": "c2VjcmV0Cg=="}))
    launch = run.launch(server, server.spec.pillion.run, lookup)
    assert (launch.pypi, launch.args, launch.shared) == ("a==1.0", ("x://secret", "$(URL)"), True)
    assert launch.env == {"TOKEN": "secret", "URL": "x://secret"}
    assert launch.secret_names == ("TOKEN",)
    assert "secret" not in repr(launch)


def test_without_a_cluster_a_sound_server_is_withheld_and_is_no_error():
    (entry,) = render(stdio_server("notes", npm="a")).config.servers
    assert "pillion.dev/run=enabled" in entry.withheld


ACCOUNT = secret("account", {"token": "a"}) | {"type": "kubernetes.io/service-account-token"}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"env": {"A": from_secret("account", "token")}}, "is a ServiceAccount token"),
        ({"env": {"A": from_secret("pillion-config", "config.json")}}, "Pillion's own config"),
        ({"env": {"A": from_secret("pillion-run-other", "key")}}, "one that Pillion generates"),
        ({"secret": {"secretName": "account"}}, "is a ServiceAccount token"),
        ({"secret": {"secretName": "pillion-config"}}, "Pillion's own config"),
        ({"secret": {"secretName": "pillion-run-other"}}, "one that Pillion generates"),
        ({"configMap": {"name": "absent"}}, 'volumes /data: ConfigMap "absent" is not in'),
        ({"emptyDir": {}, "mountPath": "/pillion/home"}, "choose another path"),
    ],
)
def test_a_source_that_a_server_may_not_have_is_refused(fields, said):
    fields = fields if "env" in fields else {"volumes": [{"mountPath": "/data", **fields}]}
    assert said in refusal(ACCOUNT, stdio_server("notes", npm="a", **fields))


def test_a_servers_volumes_are_mounted_and_a_claim_gets_one_pod_at_a_time():
    claim = {"persistentVolumeClaim": {"claimName": "notes"}}
    volumes = [
        {"mountPath": "/tmp/", "readOnly": True, **claim},
        {"mountPath": "/a", "emptyDir": {}},
    ]
    spec = workload(npm="a", volumes=volumes)
    pod = spec["template"]["spec"]
    sources = {volume.pop("name"): volume for volume in pod["volumes"]}
    mounts = pod["containers"][0]["volumeMounts"]
    found = [(it["mountPath"], it["readOnly"], sources[it["name"]]) for it in mounts[2:]]
    assert found == [("/tmp", True, claim), ("/a", False, {"emptyDir": {}})]
    assert spec["strategy"] == {"type": "Recreate"}
    assert workload(npm="a")["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_a_default_amount_never_conflicts_with_the_servers_own():
    pod = workload(npm="a", resources={"requests": {"memory": "2Gi"}})["template"]["spec"]
    expected = {"requests": {"cpu": "100m", "memory": "2Gi"}, "limits": {"cpu": "1"}}
    assert pod["containers"][0]["resources"] == expected


def test_the_user_can_be_left_to_the_cluster():
    pod = workload(RunnerSettings(user=0), npm="a")["template"]["spec"]
    assert pod["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def test_only_an_image_with_no_command_needs_its_entrypoint_started():
    def first(**fields):
        pod = workload(**fields)["template"]["spec"]
        return [each["name"] for each in pod["initContainers"]], pod["shareProcessNamespace"]

    assert first(npm="a") == ([], False)
    assert first(image="a", command=["/a"]) == (["copy-runner"], False)
    assert first(image="a") == (["copy-runner", "entrypoint"], True)
