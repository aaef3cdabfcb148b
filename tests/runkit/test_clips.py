import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from runkit.clips import Clip, unused_name
from runkit.errors import UserError


def grey(level):
    return np.full((21, 33, 3), level, np.uint8)  # odd sides, which H.264 cannot take as they are


def gif(path):
    with Image.open(path) as image:
        return [
            (frame.convert("L").getpixel((0, 0)), frame.info["duration"]) for frame in ImageSequence.Iterator(image)
        ]


@pytest.mark.parametrize("fps", [1, 4, 30, 50, 125])
def test_a_gif_plays_in_real_time_with_delays_that_browsers_honour(tmp_path, fps):
    with Clip(tmp_path / "a.gif", fps) as clip:
        for level in range(2 * fps):
            clip.add(grey(level))
    levels, delays = zip(*gif(tmp_path / "a.gif"), strict=True)
    assert sum(delays) == pytest.approx(2000, abs=20)
    assert min(delays) >= 30
    assert levels == tuple(range(0, 2 * fps, {50: 2, 125: 5}.get(fps, 1)))


def test_an_mp4_holds_each_frame_for_its_time(tmp_path):
    with Clip(tmp_path / "a b.MP4", 10) as clip:
        clip.add(grey(20))
        clip.add(grey(200), seconds=0.3)
    reader = imageio_ffmpeg.read_frames(str(tmp_path / "a b.MP4"))
    assert next(reader)["fps"] == 10
    assert [frame[0] for frame in reader] == pytest.approx([20, 200, 200, 200], abs=4)


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_an_interrupted_clip_leaves_the_folder_as_it_was(tmp_path, name):
    (tmp_path / name).write_text("the last clip")
    with pytest.raises(KeyboardInterrupt), Clip(tmp_path / name, 10) as clip:
        clip.add(grey(0))
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the last clip"]


def test_a_failed_encoder_is_an_error_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("runkit.clips.H264", ["-c:v", "absent"])
    with pytest.raises(UserError, match=r"(?s)ffmpeg failed.*absent"), Clip(tmp_path / "a.mp4", 10) as clip:
        clip.add(grey(0), seconds=100)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("a.avi", "must end in"), ("no/a.gif", "folder"), ("d.gif", "a folder")])
def test_a_bad_destination_is_refused_at_once(tmp_path, name, message):
    (tmp_path / "d.gif").mkdir()
    with pytest.raises(UserError, match=message):
        Clip(tmp_path / name, 10)


def test_unused_name(tmp_path):
    (tmp_path / "a.gif").touch()
    (tmp_path / "a-2.gif").touch()
    assert [unused_name(tmp_path / name).name for name in ("a.gif", "b.gif")] == ["a-3.gif", "b.gif"]
