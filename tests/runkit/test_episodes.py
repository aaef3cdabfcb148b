import json
import tempfile
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runkit.episodes import Column, Header, ImageColumn, Recording, Writer, frames, is_recording
from runkit.errors import UserError

HEADER = Header({"reward": Column("float64", ()), "final0": Column("int64", (2,), "episode")})


def write(folder, *episodes):
    """Each episode is a list of pieces, and a piece a list of rewards."""
    with closing(Writer(folder, HEADER)) as writer:
        for number, pieces in enumerate(episodes):
            for rewards in pieces:
                writer.extend({"reward": np.array(rewards)})
            writer.end({"final0": np.array([number, 7])}, terminated=number % 2)
    return folder


@settings(max_examples=10)
@given(st.lists(st.lists(st.lists(st.integers(-9, 9), min_size=1, max_size=3), min_size=1, max_size=3), min_size=1))
def test_what_is_written_is_read(episodes):
    with tempfile.TemporaryDirectory() as folder:
        recording = Recording(write(folder, *episodes))
        rewards = [[reward for piece in pieces for reward in piece] for pieces in episodes]
        assert [part.tolist() for part in np.split(recording["reward"], recording.starts[1:])] == rewards
        assert recording.returns().tolist() == list(map(sum, rewards))
        assert recording["final0"][:, 0].tolist() == list(range(len(episodes)))


def test_the_files_are_as_documented(tmp_path):
    write(tmp_path, [[1, 2]], [[3]])
    assert np.fromfile(tmp_path / "episodes.bin", "<i8").tolist() == [2, 0, 1, 1]
    assert np.fromfile(tmp_path / "reward.bin", "<f8").tolist() == [1, 2, 3]
    header = json.loads((tmp_path / "episodes.json").read_text())
    assert header["format_version"] == 1
    assert header["columns"]["final0"] == {"dtype": "int64", "shape": [2], "per": "episode"}


def test_a_writer_that_was_killed_leaves_its_whole_episodes(tmp_path):
    write(tmp_path, [[1, 2]])
    for name in "reward.bin", "final0.bin", "episodes.bin":
        with (tmp_path / name).open("ab") as file:
            file.write(b"\1" * 11)
    assert Recording(tmp_path)["reward"].tolist() == [1, 2]


def test_nothing_is_overwritten_and_an_empty_recording_frees_its_name(tmp_path):
    assert not write(tmp_path / "data").exists()
    write(tmp_path / "data", [[1]])
    for taken in tmp_path / "data", tmp_path / "data" / "reward.bin", tmp_path:
        with pytest.raises(UserError, match="never overwrites"):
            write(taken, [[2]])
    assert Recording(tmp_path / "data")["reward"].tolist() == [1]
    assert is_recording(tmp_path / "data") and not is_recording(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("reward.bin", b"", "cut short"),
        ("reward.bin", None, "Cannot read"),
        ("episodes.bin", b"", "no whole episode"),
        ("episodes.bin", bytes(16), "no steps"),
        ("episodes.bin", np.array([2**62, 0] * 4, "<i8").tobytes(), "cut short"),
        ("episodes.json", None, "not a recording"),
        ("episodes.json", b"[]", "no format_version"),
        ("episodes.json", b'{"format_version": 2}', "newer Palaestra"),
        ("episodes.json", b'{"format_version": 1, "columns": {"../a": {"dtype": "bool", "shape": []}}}', "damaged"),
        ("episodes.json", b'{"format_version": 1, "columns": {"a": {"dtype": "object", "shape": []}}}', "damaged"),
    ],
)
def test_damage_is_named(tmp_path, name, content, message):
    (write(tmp_path, [[1, 2]]) / name).unlink()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        Recording(tmp_path)


PICTURES = np.arange(2 * 4 * 5 * 3, dtype=np.uint8).reshape(2, 4, 5, 3)


@pytest.mark.parametrize(
    ("rows", "image", "channels"),
    [
        (PICTURES, (0, 255, True), 3),
        (PICTURES.transpose(0, 3, 1, 2), (0, 255, False), 3),
        (PICTURES[..., 0], (0, 255, False), 1),
        (np.stack([0 * PICTURES, PICTURES], 1), (0, 255, True, True), 3),
        (np.float32(PICTURES / 127.5 - 1), (-1, 1, True), 3),
    ],
)
def test_frames_are_bytes_with_channels_last(tmp_path, rows, image, channels):
    header = Header({"seen": Column(rows.dtype.name, rows.shape[1:])}, ImageColumn("seen", *image))
    with closing(Writer(tmp_path, header)) as writer:
        writer.extend({"seen": rows})
        writer.end({}, terminated=True)
    np.testing.assert_array_equal(frames(tmp_path), PICTURES[..., :channels], strict=True)


def test_frames_need_images(tmp_path):
    with pytest.raises(UserError, match="--pixels"):
        frames(write(tmp_path, [[1]]))
