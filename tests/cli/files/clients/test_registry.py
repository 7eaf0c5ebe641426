"""A registry's server.json."""

import pytest

from tests.cli.files.clients.reading import run, servers, spec

STDIO = {"transport": {"type": "stdio"}, "version": "1.2.3"}
NPM = {"registryType": "npm", "identifier": "@team/weather", **STDIO}
REMOTE = {"type": "sse", "url": "https://example.com/events"}


def read(env=None, name="io.example/weather", **parts):
    (server,) = servers({"name": name, "version": "1.0.0", **parts}, env=env)
    return server


@pytest.mark.parametrize(
    ("kind", "identifier", "expected"),
    [
        ("npm", "@team/weather", {"npm": "@team/weather@1.2.3"}),
        ("pypi", "weather", {"pypi": "weather@1.2.3"}),
        ("oci", "example.com:5000/weather", {"image": "example.com:5000/weather:1.2.3"}),
        ("oci", "team/weather:2", {"image": "team/weather:2"}),
    ],
)
def test_a_package_is_pinned_to_its_version(kind, identifier, expected):
    assert (
        run(read(packages=[{"registryType": kind, "identifier": identifier, **STDIO}])) == expected
    )


def test_the_apis_wrapper_and_the_older_spelling_read_the_same():
    package = {"registry_type": "npm", "identifier": "@team/weather", "version": "1.2.3"}
    (server,) = servers({"server": {"name": "io.example/weather", "packages": [package]}})
    assert server.objects == read(packages=[NPM]).objects


@pytest.mark.parametrize(
    ("name", "short"), [("io.example/Rain_1", "rain-1"), ("com.acme/mcp", "acme")]
)
def test_the_name_is_its_telling_part(name, short):
    assert read(name=name, packages=[NPM]).name == short


def test_inputs_come_from_the_file_the_callers_variables_and_defaults():
    variables = [
        {"name": "KEY", "isRequired": True, "isSecret": True},
        {"name": "UNITS", "default": "metric"},
        {"name": "FIXED", "value": "{a}-{b}", "variables": {"a": {"default": "x"}}},
        {"name": "OPTIONAL"},
    ]
    arguments = [
        {"type": "positional", "value": "serve"},
        {"type": "named", "name": "--path", "isRequired": True},
        {"type": "named", "name": "--port", "format": "number"},
        {"type": "named", "name": "--fast", "format": "boolean", "default": "true"},
        {"type": "named", "name": "--loud", "format": "boolean", "default": "false"},
        {"type": "positional", "valueHint": "city", "default": "oslo"},
    ]
    package = NPM | {"environmentVariables": variables, "packageArguments": arguments}
    assert '"KEY", "INPUT_PATH" are not set' in read({"PATH": "/bin"}, packages=[package]).problem
    written = run(read({"KEY": "k1", "FIXED": "no", "INPUT_PATH": "here"}, packages=[package]))
    assert written["args"] == ["serve", "--path", "$(ARGUMENT_3)", "--fast", "oslo"]
    assert written["env"] == {
        "KEY": "k1",
        "UNITS": "metric",
        "FIXED": "x-{b}",
        "ARGUMENT_3": "here",
    }


def test_an_image_gets_its_variables_also_from_dockers_arguments():
    package = {"registryType": "oci", "identifier": "weather:1", "transport": {"type": "stdio"}}
    package["environmentVariables"] = [{"name": "UNITS", "default": "metric"}]
    package["runtimeArguments"] = [
        {"type": "positional", "value": "run"},
        {"type": "named", "name": "-i", "value": "true", "format": "boolean"},
        {"type": "named", "name": "-e", "value": "KEY={key}", "variables": {"key": {}}},
    ]
    written = run(read({"INPUT_KEY": "k1"}, packages=[package]))
    assert written == {"image": "weather:1", "env": {"KEY": "k1", "UNITS": "metric"}}


def test_a_remote_is_used_when_no_package_can_be():
    others = [NPM | {"registryType": "nuget"}, NPM | {"transport": {"type": "streamable-http"}}]
    assert "no stdio package" in read(packages=others).problem
    remote = REMOTE | {
        "url": "https://{region}.example.com/events",
        "variables": {"region": {"default": "eu"}},
        "headers": [{"name": "X-Key", "isRequired": True}, {"name": "X-Optional"}],
    }
    assert spec(read({"INPUT_X_KEY": "k1"}, packages=others, remotes=[remote])) == {
        "address": {"value": "https://eu.example.com/events"},
        "transport": "sse",
        "headers": {"X-Key": "k1"},
    }
