"""`--render`: a few seconds of an episode after each evaluation. Whatever goes wrong here, training goes on."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from agents.core.acting import BasePolicy
from agents.viewer.episodes import Player
from agents.viewer.frame import Composer
from agents.viewer.screens import Recording, Window
from envs.display import has_display, quiet_pygame
from envs.task import Task
from runkit.clips import Clip, unused_name
from runkit.errors import UserError
from runkit.loop import Show
from runkit.seeds import derive_seed, global_generators_kept

SECONDS = 3  # of each episode
CLIP = "training.mp4"


@contextmanager
def preview(task: Task, policy: BasePolicy, folder: Path | None) -> Iterator[Show]:
    stack, screen = ExitStack(), None

    def show(steps: int, should_stop: Callable[[], bool]) -> None:
        nonlocal screen
        if screen is None or screen.closed or should_stop():
            return
        playing, screen = screen, None  # until it has gone well
        deadline = time.monotonic() + 2 * SECONDS  # for an environment too slow to keep up with its own frame rate
        with _harmless():
            playing.play(
                player.episode(derive_seed(0, "preview"), math.ceil(SECONDS * player.fps)),
                f"after {steps:,} training steps",
                lambda: should_stop() or (time.monotonic() > deadline and not playing.paused),
            )
            screen = playing
            if playing.closed:
                print("The window was closed. Training goes on without it.", flush=True)
        if screen is None:
            with _harmless():
                stack.close()

    with quiet_pygame():
        with _harmless():
            player = stack.enter_context(closing(Player(_own_copy(task), policy)))
            screen = stack.enter_context(_screen(player, folder))
        try:
            yield show
        finally:  # an interrupted run keeps its clip
            with _harmless():
                stack.close()


def _own_copy(task: Task) -> Task:
    """A ready-made environment is the one being trained on, so it is not ours to step."""
    if not task.live_envs:
        return task
    if task.entry is None:
        raise UserError(f"{task.name} was passed ready-made and cannot be copied. Pass its class or a factory.")
    return Task(task.entry, task.kwargs, preprocessing=task.preprocessing)


@contextmanager
def _screen(player: Player, folder: Path | None) -> Iterator[Window | Recording]:
    if has_display():
        with closing(Window(Composer(player))) as window:
            yield window
    elif folder is None:
        raise UserError("There is no display, and no run folder (out) to record into.")
    else:
        with Clip(unused_name(folder / CLIP), player.fps) as clip:
            yield Recording(Composer(player), clip)
        if clip.frames:
            print(f"There is no display, so the episodes were recorded to {clip.path}", flush=True)


@contextmanager
def _harmless() -> Iterator[None]:
    """Turn a failure into one line, and leave what training draws next as it was."""
    try:
        with global_generators_kept():
            yield
    except Exception as error:
        print(f"Not showing episodes. {error if isinstance(error, UserError) else repr(error)}", flush=True)
