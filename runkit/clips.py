"""GIF and MP4 clips that play in real time. Frames stream to ffmpeg, and the file appears only once it is whole."""

import contextlib
import math
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

import imageio_ffmpeg
import numpy as np

from runkit.errors import UserError
from runkit.storage import write_atomically

FASTEST = 30  # frames a second; a GIF's delays are in hundredths of a second, and browsers stretch the shortest

LOSSLESS = ["-c:v", "libx264rgb", "-qp", "0", "-preset", "ultrafast"]
H264 = [
    *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p"),  # what every player accepts
    *("-c:v", "libx264", "-preset", "veryfast", "-movflags", "+faststart"),
]


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"A clip's name must end in .gif or .mp4, and {path} does not.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the clip a name of its own.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"Cannot write a clip to the folder {path.parent}: {error.strerror}.") from None


def unused_name(wanted: Path) -> Path:
    """clip.gif, or else clip-2.gif, and so on."""
    path, attempt = wanted, 1
    while path.exists():
        attempt += 1
        path = wanted.with_stem(f"{wanted.stem}-{attempt}")
    return path


class Clip:
    """A `with` block writes the clip as it ends, unless it ends in an exception or there were no frames."""

    def __init__(self, path: Path, fps: float) -> None:
        check_destination(path)
        self.path, self.seconds, self.frames = path, 0.0, 0
        self._fps, self._gif = fps, path.suffix.lower() == ".gif"
        self._rate = fps / math.ceil(fps / FASTEST)  # every nth frame, so motion stays even
        self._scratch = tempfile.TemporaryDirectory(prefix="palaestra-clip-")
        self._encoder: subprocess.Popen[bytes] | None = None
        self._shape: tuple[int, ...] = ()

    def add(self, frame: np.ndarray | Callable[[], np.ndarray], seconds: float | None = None) -> None:
        """Show an RGB frame [height, width, 3] for `seconds`, by default 1 / fps.

        It is repeated or dropped to fit. Pass a function that draws it, and a dropped frame costs nothing.
        """
        self.seconds += 1 / self._fps if seconds is None else seconds
        repeats = math.ceil(self.seconds * self._rate - 1e-6) - self.frames
        if repeats > 0:
            self._write(frame() if callable(frame) else frame, repeats)
            self.frames += repeats

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._scratch as scratch:
            if self._encoder is None:
                return
            if error:
                self._encoder.kill()
                with contextlib.suppress(UserError):
                    self._finish(self._encoder)
                return
            self._finish(self._encoder)
            if self._gif:  # one palette for the whole clip lets each frame store only the pixels that changed
                self._finish(self._ffmpeg("-i", "a.mp4", "-vf", "palettegen", "palette.png"))
                self._finish(
                    self._ffmpeg("-i", "a.mp4", "-i", "palette.png", "-lavfi", "paletteuse=dither=none", "a.gif")
                )
            write_atomically(self.path, Path(scratch, "a.gif" if self._gif else "a.mp4").read_bytes())

    def _write(self, frame: np.ndarray, repeats: int) -> None:
        self._shape = self._shape or (*frame.shape[:2], 3)
        if frame.shape != self._shape or frame.dtype != np.uint8:
            raise ValueError(f"frames must be uint8 of shape {self._shape}, not {frame.dtype} of shape {frame.shape}")
        if self._encoder is None:
            size, codec = f"{frame.shape[1]}x{frame.shape[0]}", LOSSLESS if self._gif else H264
            raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", str(self._rate)]
            self._encoder = self._ffmpeg(*raw, "-i", "-", *codec, "a.mp4")
        assert self._encoder.stdin
        try:
            self._encoder.stdin.writelines([frame.tobytes()] * repeats)
        except OSError:
            self._finish(self._encoder)
            raise

    def _ffmpeg(self, *arguments: str) -> subprocess.Popen[bytes]:
        """In a session of its own, so that Ctrl-C reaches us alone."""
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror", *arguments]
        return subprocess.Popen(
            command, cwd=self._scratch.name, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )

    def _finish(self, process: subprocess.Popen[bytes]) -> None:
        complaint = process.communicate()[1] if process.returncode is None else b""
        if process.returncode:
            reason = complaint.decode(errors="replace").strip() or f"exit code {process.returncode}"
            raise UserError(f"Cannot write {self.path}, as ffmpeg failed: {reason}")
