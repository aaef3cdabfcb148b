"""Watch a trained policy play, in a window or as a GIF or MP4."""

import itertools
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agents.core.evaluation import episode_cap
from agents.viewer.episodes import CAPPED, Player
from agents.viewer.frame import Composer
from agents.viewer.opening import RunFlags, open_run
from agents.viewer.screens import FASTEST, SLOWEST, Recording, Window
from envs.display import has_display, quiet_pygame
from runkit import cli
from runkit.canvas import number
from runkit.clips import Clip, check_destination, unused_name
from runkit.seeds import derive_seed
from runkit.settings import Count

CLIP = "watch.gif"
SHORTEST_CLIP, LONGEST_EPISODE = 5, 60  # seconds of a recording, where neither the user nor the task sets a limit


@dataclass(frozen=True, kw_only=True)
class Config(RunFlags):
    record: str | None = None  # Write a .gif or an .mp4 instead of opening a window.
    episodes: Count | None = None  # Default: until the window is closed, or until a clip is 5 seconds long.
    max_steps: Count | None = None  # Cut episodes here. Default: the task's limit, or 10,000, or a minute of a clip.
    speed: Annotated[float, Meta(ge=SLOWEST, le=FASTEST)] = 1.0  # Times the environment's own frame rate.
    heat_map: bool = True  # Show a grid task's values and policy, in place of the environment's own picture.


def watch(config: Config) -> None:
    path = None if config.record is None else Path(config.record).expanduser()
    if path:
        check_destination(path)
    with quiet_pygame(headless=path is not None):
        folder, policy, task = open_run(config)
        with closing(Player(task, policy, config.heat_map)) as player:
            if path is None and has_display():
                with closing(Window(Composer(player), config.speed)) as window:
                    _play(config, player, window, episode_cap(task, config.max_steps), enough=lambda: False)
                return
            fps = player.fps * config.speed
            limit = None if task.preprocessing.atari else task.max_episode_steps  # Atari's is half an hour
            cap = config.max_steps or limit or math.ceil(LONGEST_EPISODE * fps)
            with Clip(path or unused_name(folder / CLIP), fps) as clip:
                recording = Recording(Composer(player), clip, config.speed)
                _play(config, player, recording, cap, enough=lambda: clip.seconds >= SHORTEST_CLIP)
    recorded = "Recorded" if path else "There is no display, so this recorded"
    print(f"{recorded} {clip.seconds:.1f} s ({clip.path.stat().st_size / 1000:,.0f} kB) to {clip.path}")


def _play(config: Config, player: Player, screen: Window | Recording, cap: int, enough: Callable[[], bool]) -> None:
    for episode in itertools.count(1):
        moments = player.episode(derive_seed(config.seed, "watch", episode), cap, config.stochastic)
        last = screen.play(moments, f"episode {episode}  ·  {'sampled' if config.stochastic else 'greedy'} actions")
        ending = "stopped at the cap; see --max-steps" if last.ending == CAPPED else last.ending or "left early"
        steps = f"{last.step:,} step{'s' * (last.step != 1)}"
        print(f"Episode {episode}: return {number(last.total)} in {steps} ({ending})", flush=True)
        if screen.closed or (episode == config.episodes if config.episodes else enough()):
            return


if __name__ == "__main__":
    cli.run(lambda: watch(cli.parse(Config, __doc__)))
