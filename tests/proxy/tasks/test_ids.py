"""Sealed ids, their key, and the pace of polls."""

import stat

from hypothesis import assume, given
from hypothesis import strategies as st

from pillion_runtime.proxy.calls.tasks import ids, key, task

KEY = b"k" * 32
texts = st.text("aA0-_.= '\"é\n", max_size=8)
references = st.builds(ids.Reference, texts, texts, texts)


@given(texts, texts, references)
def test_an_id_opens_only_with_its_key_and_for_its_owner(server, owner, reference):
    sealed = ids.seal(KEY, server, owner, reference)
    assert ids.server_of(sealed) == server
    assert ids.unseal(KEY, sealed, owner) == reference
    assert ids.unseal(KEY, sealed, owner + "x") is None
    assert ids.unseal(b"o" * 32, sealed, owner) is None


@given(references, st.data())
def test_no_change_of_an_id_opens(reference, data):
    sealed = ids.seal(KEY, "one", None, reference)
    start = data.draw(st.integers(0, len(sealed)))
    end = data.draw(st.integers(start, len(sealed)))
    changed = sealed[:start] + data.draw(texts) + sealed[end:]
    assume(changed != sealed)
    assert ids.unseal(KEY, changed, None) is None


def test_the_key_is_the_one_beside_the_config_or_else_the_users_own(tmp_path, state_folder):
    (tmp_path / "pod").mkdir()
    (tmp_path / "pod/task.key").write_bytes(KEY + b"\r\n")
    assert key.load(tmp_path / "pod/config.json") == KEY
    own = key.load(tmp_path / "one/config.json")
    assert key.load(tmp_path / "two/config.json") == own != KEY
    (file,) = (state_folder / "pillion").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_key_that_could_be_guessed_is_not_used(tmp_path):
    (tmp_path / "task.key").write_bytes(b"short")
    keys = {key.load(tmp_path / name) for name in ("one.json", "two.json")}
    assert [len(each) for each in keys] == [32, 32]


@given(st.none() | st.floats(allow_nan=False), st.floats(0, 1e6))
def test_polls_are_neither_a_flood_nor_rare(interval_ms, waited):
    assert 0.05 <= task.pause(interval_ms, waited) <= 30


def test_polls_slow_down_to_the_servers_interval():
    assert [task.pause(5000, waited) for waited in (0, 1, 10, 3600)] == [0.05, 0.5, 5, 5]
