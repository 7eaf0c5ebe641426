"""The command line of a stdio server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_kube.resources.parts.run import Run, command_line, expand, literal, pinning_advice


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (Run(npm="@a/b@1.0.0", args=["-y"]), "npx --yes -- @a/b@1.0.0 -y"),
        (Run(npm="a", command=["b", "c"], args=["d"]), "npx --yes --package=a -- b c d"),
        (Run(pypi="a", args=["--b"]), "uvx --from a a --b"),
        (Run(pypi="a[x]@1.0"), "uvx --from a[x]==1.0 a"),
        (Run(pypi="a@latest"), "uvx --from a a"),
        (Run(pypi="a>=1", command=["b"]), "uvx --from a>=1 b"),
        (Run(image="a", args=["b"]), "b"),
        (Run(command=["a"], args=["b"]), "a b"),
    ],
)
def test_the_command_line(run, line):
    assert command_line(run) == line.split()


def test_references_are_filled_in_as_in_a_container():
    assert expand("$(A) $$(A) $(B) $A $$$(A) $(", {"A": "$(A)1"}) == "$(A)1 $(A) $(B) $A $$(A)1 $("


@given(st.text("$()A "))
def test_any_text_can_be_written_literally(text):
    assert expand(literal(text), {"A": "filled"}) == text


@pytest.mark.parametrize(
    ("run", "advice"),
    [
        (Run(npm="@a/b"), "npm: @a/b@VERSION"),
        (Run(npm="@a/b@latest"), "npm: @a/b@VERSION"),
        (Run(npm="b@^1.2.3"), "npm: b@VERSION"),
        (Run(npm="b@1"), "npm: b@VERSION"),
        (Run(npm="@a/b@1.2.3-rc.1"), None),
        (Run(pypi="a[x]>=1"), "pypi: a[x]==VERSION"),
        (Run(pypi="a==1.*"), "pypi: a==VERSION"),
        (Run(pypi="a==2025.1.2"), None),
        (Run(pypi="a@1.0"), None),
        (Run(image="host:5000/a"), "image: host:5000/a:VERSION"),
        (Run(image="a:latest"), "image: a:VERSION"),
        (Run(image="a:1.2"), None),
        (Run(image="a@sha256:00"), None),
        (Run(command=["a"]), None),
    ],
)
def test_only_one_exact_version_counts_as_pinned(run, advice):
    assert pinning_advice(run) == advice
