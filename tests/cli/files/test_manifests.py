"""Manifests as people keep them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_cli.files import kube_yaml, manifests
from pillion_cli.files.manifests import ManifestError

HEAD = "apiVersion: v1\nkind: Secret\n"
TEXT = HEAD + "metadata:\n  name: café\nstringData:\n  note: |\n    one\n    two\n"
BODY = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "café"},
    "stringData": {"note": "one\ntwo\n"},
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "objects.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [manifest.body for manifest in manifests.load([file])]

    return load


FORMS = {
    "crlf and bom": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16, as PowerShell writes it": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16, big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-16 json": json.dumps(BODY, indent="\t", ensure_ascii=False).encode("utf-16"),
    "empty documents": f"---\n# Source: chart\n---\n{TEXT}---\n{{}}\n---\n",
    "json": json.dumps(BODY, indent="\t"),
    "flow style": "{apiVersion: v1, kind: Secret, metadata: {name: café}, "
    'stringData: {note: "one\\ntwo\\n"}}',
    "list": json.dumps({"apiVersion": "v1", "kind": "List", "items": [BODY]}),
    "typed list": json.dumps(
        {
            "apiVersion": "v1",
            "kind": "SecretList",
            "items": [{key: BODY[key] for key in ("metadata", "stringData")}],
        }
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_save_an_object_reads_the_same(load, form):
    assert load(FORMS[form]) == [BODY]


def test_json_objects_may_follow_each_other(load):
    assert load(f"{json.dumps(BODY)}\n{json.dumps(BODY)}") == [BODY, BODY]


def test_scalars_mean_what_they_mean_to_kubectl():
    text = "[2026-01-01, 1:30, 0644, 1e3, 1_000, yes, N, 'yes', !!str 1, =, ~, {1: a, on: b}]"
    expected = ["2026-01-01", "1:30", 420, 1000, 1000, True, False, "yes", "1", "=", None]
    assert kube_yaml.loads(text.encode()) == [[*expected, {"1": "a", "true": "b"}]]


def test_a_merge_key_is_no_duplicate():
    [found] = kube_yaml.loads(b"a: &a {x: 1, z: 1}\nb: &b {z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert found["c"] == {"x": 3, "z": 1}


def test_a_folder_gives_its_own_manifests_in_order_and_once(tmp_path):
    (tmp_path / "deeper.yaml").mkdir()
    for name in ("b.YML", "a.json", ".hidden.yaml", "README.md", "deeper.yaml/c.yaml"):
        (tmp_path / name).write_text(json.dumps(BODY))
    found = manifests.load([tmp_path, tmp_path / "a.json"])
    assert [str(each) for each in found] == [
        f"{tmp_path}/{name}: Secret café" for name in ("a.json", "b.YML")
    ]


BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
)
TOWER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
FAULTS = {
    'line 4: the key "a" appears twice': HEAD + "a: hunter2\na: 2",
    'the key "kind" appears twice': '{"kind": "a", "kind": "hunter2"}',
    "aliases add more than 1,000,000": BOMB,
    "aliases add more": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]",
    "an alias has no anchor": "a: &a [*a]",
    'starts with "*" in quotes': HEAD + "key: *hunter2",
    "makes it a tag": HEAD + "key: !hunter2",
    "nested more than 100": "[" * 200 + "]" * 200,
    "line 1: ": "[" * 100_000,
    "nested more": '{"a":' * 100_000,
    "levels deep": TOWER,
    "larger than 16 MiB": b"#" * ((16 << 20) + 1),
    "save it as UTF-8": TEXT.encode("latin-1"),
    "with a byte order mark": TEXT.encode("utf-16-le"),
    "UTF-16 character": TEXT.encode("utf-16")[:-1],
    "the tab there": (HEAD + "data:\n\tkey: hunter2").encode("utf-16"),
    "control character": HEAD + "key: hunter2\x1b",
    "line 3: mapping values are not allowed": HEAD + "key: hunter2: x",
    "replace the tab": HEAD + "data:\n\tkey: hunter2",
    "replace the no-break space": "apiVersion:\xa0v1\nkind: Secret",
    "remove the byte order mark": f"{HEAD}---\n\ufeff{HEAD}",
    "remove the ``` lines": f"```yaml\n{HEAD}```",
    "template": HEAD + "key: {{ .Values.key }}",
    "document 2: kind is missing": HEAD + "---\napiVersion: v1",
    "document 1: expected a Kubernetes object": "hunter2",
    "items[0]: apiVersion is missing": "apiVersion: v1\nkind: List\nitems: [{kind: Pod}]",
    "write kind: MCPServer": "apiVersion: ark.mckinsey.com/v1alpha1\nkind: McpServer",
    "metadata.name must be text": HEAD + "metadata: {name: 7}",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_with_its_file_and_without_any_value(load, cause):
    with pytest.raises(ManifestError) as caught:
        load(FAULTS[cause])
    assert "objects.yaml: " in str(caught.value)
    assert cause in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), ("", "has no .yaml")])
def test_nothing_to_read_is_an_error(tmp_path, name, cause):
    with pytest.raises(ManifestError, match=cause):
        manifests.load([tmp_path / name])


TEXTS = st.text(max_size=6) | st.text("0178eEoxb+-._:<~yN \n", max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(TEXTS, VALUES, max_size=3), st.sampled_from(["utf-8", "utf-16"]))
def test_what_is_written_reads_back_unchanged(value, encoding):
    assert kube_yaml.loads(kube_yaml.dumps([value]).encode(encoding)) == [value]
    assert kube_yaml.loads(json.dumps(value).encode(encoding)) == [value]


@given(st.text('{}[]:,-?&*!<|>"a1 \n', max_size=20))
def test_any_text_gives_json_values_or_a_clear_error(text):
    try:
        documents = kube_yaml.loads(text.encode())
    except kube_yaml.DocumentError as error:
        assert str(error).isprintable()
    else:
        assert json.loads(json.dumps(documents, allow_nan=False)) == documents
