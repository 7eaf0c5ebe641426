"""What `broker.userIssuers` and `broker.loginURL` add."""

import json

import click
import pytest

from pillion_cli.commands import broker as command
from tests.chart.test_broker import ON, arguments, rights, volume
from tests.chart.test_rendering import of_kind
from tests.support.kube.certificates import Authority
from tests.support.kube.helm import SYSTEM, template

ISSUER = {"issuer": "https://127.0.0.1", "audiences": ["123"], "ca": Authority().certificate}
CLIENT = {"issuer": "https://127.0.0.2", "clientID": "007", "clientSecretRef": {"name": "sign-in"}}
FILES = [f"--tls-cert={__file__}", f"--tls-key={__file__}"]


def taken(flags):
    flags = [flag for flag in flags if not flag.startswith("--tls-")]
    return command.command.make_context("broker", flags + FILES).params


def test_issuers_alone_give_the_right_to_one_secret_and_no_part_for_logins():
    objects = template({"broker": ON["broker"] | {"userIssuers": [ISSUER]}})
    rules = of_kind(objects, "ClusterRole")["pillion-broker"]["rules"]
    [rule] = [rule for rule in rules if "secrets" in rule["resources"]]
    assert (rule["resourceNames"], rule["verbs"]) == (["pillion-broker-servers"], ["list", "watch"])
    text = json.dumps(objects)
    assert "userlogins" not in text and "broker-key" not in text and "broker-login" not in text


def test_the_login_pages_have_a_service_of_their_own_and_the_key_is_never_rendered():
    users = {"userIssuers": [ISSUER, ISSUER | CLIENT], "loginURL": "https://127.0.0.1:443/a/"}
    peers = [{"podSelector": {"matchLabels": {"app": "ingress"}}}]
    policy = {"enabled": True, "loginFrom": peers}
    objects = template({"broker": ON["broker"] | users, "networkPolicy": policy})
    services = of_kind(objects, "Service")
    for name, port in {"pillion-broker": "https", "pillion-broker-login": "login"}.items():
        assert [each["targetPort"] for each in services[name]["spec"]["ports"]] == [port]
    ways_in = of_kind(objects, "NetworkPolicy")["pillion-broker"]["spec"]["ingress"]
    assert [way["ports"] for way in ways_in if way.get("from") == peers] == [[{"port": "login"}]]
    assert "data" not in of_kind(objects, "Secret")["pillion-broker-key"]
    assert rights(objects, "Role", "pillion-broker-key") == {"secrets": ["get", "update"]}

    flags = taken(arguments(objects)[1:])
    assert (flags["login_url"], flags["key_secret"]) == (
        "https://127.0.0.1/a",
        (SYSTEM, "pillion-broker-key"),
    )
    first, second = flags["user_issuers"]
    assert (first.ca, first.audiences, second.client_id) == (ISSUER["ca"], ("123",), "007")
    [source] = volume(objects, "broker", "clients")["projected"]["sources"]
    [item] = source["secret"]["items"]
    assert item["key"] == "client_secret"
    assert second.client_secret_file == f"/etc/pillion/clients/{item['path']}"


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--login-url=http://pillion.test", "is not HTTPS"),
        ("--login-url=https://127.0.0.1/?a", "no query"),
        ("--key-secret=key", "NAMESPACE/NAME"),
        ("--user-issuers=[", "truncated"),
    ],
)
def test_a_wrong_flag_is_refused_with_the_cause(flag, cause):
    with pytest.raises(click.BadParameter, match=cause):
        taken([flag])
