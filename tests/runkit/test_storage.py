import errno
import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from runkit import runs
from runkit.errors import UserError
from runkit.seeds import derive_seed
from runkit.storage import in_blocks, read_state, restore_blocks, write_atomically, write_state

ARRAYS = arrays.arrays(
    st.sampled_from(["f4", "f8", "i8", "u8", "u1", "?"]), arrays.array_shapes(min_dims=0, max_side=3)
)
KEYS = st.text("abc.", min_size=1, max_size=3)
LEAVES = ARRAYS | ARRAYS.map(np.transpose) | st.none() | st.integers() | st.floats() | st.lists(st.text())


@given(st.dictionaries(KEYS, st.recursive(LEAVES, lambda inner: st.dictionaries(KEYS, inner), max_leaves=6)))
def test_state_comes_back_whole(tmp_path_factory, state):
    path = tmp_path_factory.getbasetemp() / "state.safetensors"
    write_state(path, state)
    np.testing.assert_equal(read_state(path), state)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match=r"file.*No space left"):
        write_atomically(tmp_path / "file", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.99])
def test_a_half_written_file_is_named(tmp_path, share):
    path = tmp_path / "state.safetensors"
    write_state(path, {"weights": np.ones(100)})
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=r"state\.safetensors is missing, damaged"):
        read_state(path)


def test_default_folders_are_distinct_and_stay_under_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {runs.default_folder("ppo", "../ALE/Pong-v5", 3) for _ in range(3)}
    assert len(folders) == 3
    assert {str(folder.parent) for folder in folders} == {"runs/ppo/_ALE_Pong-v5"}


def test_one_writer_at_a_time(tmp_path):
    with runs.locked(tmp_path), pytest.raises(UserError, match="Another process"), runs.locked(tmp_path):
        pass


def test_a_newer_format_is_refused(tmp_path):
    runs.write_config(tmp_path, "ppo", {})
    (tmp_path / runs.CONFIG).write_text(json.dumps(runs.read_config(tmp_path) | {"format_version": 99}))
    with pytest.raises(UserError, match="newer Palaestra"):
        runs.read_config(tmp_path)


def test_seeds_share_no_stream():
    seeds = {derive_seed(seed, purpose, i) for seed in range(20) for purpose in ("env", "final") for i in range(20)}
    assert len(seeds) == 800


def test_a_state_file_is_as_readable_as_any_other(tmp_path):
    write_state(tmp_path / "state", {"a": np.ones(2)})
    (tmp_path / "plain").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def test_what_a_killed_writer_left_is_cleared(tmp_path):
    (tmp_path / ".checkpoint.safetensors.x.partial").mkdir()
    (tmp_path / ".checkpoint.safetensors.x.partial" / "half").touch()
    with runs.locked(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]


def test_blocks_come_back_whole_and_are_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr("runkit.storage.BLOCK_BYTES", 100)
    array, copy = np.arange(51.0).reshape(17, 3), np.zeros((17, 3))
    write_state(tmp_path / "state", in_blocks(array))
    blocks = read_state(tmp_path / "state")
    assert len(blocks) == 5
    restore_blocks(copy, blocks)
    assert not blocks and copy.tolist() == array.tolist()
