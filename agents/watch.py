"""Watch a trained policy play, or replay a board game, in a window or as a GIF or MP4."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import tyro
from msgspec import Meta

from agents.core.evaluation import episode_cap
from agents.core.loading import plays_board_game
from agents.viewer.episodes import CAPPED, Player
from agents.viewer.frame import Composer
from agents.viewer.opening import RunFlags, find_run, open_run
from agents.viewer.screens import FASTEST, SLOWEST, Recording, Still, Window
from envs.display import has_display, quiet_pygame
from runkit import cli
from runkit.canvas import number
from runkit.clips import Clip, check_destination, unused_name
from runkit.errors import UserError
from runkit.seeds import derive_seed
from runkit.settings import Count

Screen = Window | Recording | Still

CLIP, STILL = "watch.gif", ".png"
SHORTEST_CLIP, LONGEST_EPISODE = 5, 60  # seconds of a recording, where neither the user nor the task sets a limit


@dataclass(frozen=True, kw_only=True)
class Config(RunFlags):
    # A run folder, or an .sgf record of a board game. Default: the latest run under ./runs.
    run: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="[RUN]")] = None
    record: str | None = None  # Write a .gif or an .mp4 instead of opening a window, or a .png of the last picture.
    episodes: Count | None = None  # Default: until the window is closed, or until a clip is 5 seconds long.
    max_steps: Count | None = None  # Cut episodes here. Default: the task's limit, or 10,000, or a minute of a clip.
    speed: Annotated[float, Meta(ge=SLOWEST, le=FASTEST)] = 1.0  # Times the environment's own frame rate.
    heat_map: bool = True  # Show a grid task's values and policy, in place of the environment's own picture.
    # A board game. Alone: its trained player. With a run or a record: the module of your own game.
    game: str | None = None
    simulations: Count | None = None  # For each move of a board game. Default: 800.


def watch(config: Config) -> None:
    path = None if config.record is None else Path(config.record).expanduser()
    if path and path.suffix.lower() != STILL:
        check_destination(path)
    with quiet_pygame(headless=path is not None):
        if config.run is None and config.game is None:
            config = replace(config, run=str(find_run(config)))
        if record := config.run and next(iter(sorted(Path(config.run).expanduser().glob("game-*.sgf"))), None):
            raise UserError(f"{config.run} holds a match. Name one of its games, such as {record}.")
        if config.game or _is_record(config.run) or plays_board_game(find_run(config)):
            _watch_games(config, path)
        else:
            _watch_policy(config, path)


def _watch_policy(config: Config, path: Path | None) -> None:
    if config.simulations:
        raise UserError("--simulations is for the player of a board game.")
    folder, policy, task = open_run(config)
    with (
        closing(Player(task, policy, config.heat_map)) as player,
        _screen(config, Composer(player), player.fps, path, folder / CLIP) as screen,
    ):
        cap = episode_cap(task, config.max_steps)
        if isinstance(screen, Recording):
            limit = None if task.preprocessing.atari else task.max_episode_steps  # Atari's is half an hour
            cap = config.max_steps or limit or math.ceil(LONGEST_EPISODE * (player.fps * config.speed))
        _play(config, player, screen, cap)


def _watch_games(config: Config, path: Path | None) -> None:
    from agents.viewer import games

    if config.env or config.env_kwargs or config.stochastic:
        raise UserError("--env, --env-kwargs and --stochastic are not for board games. --seed varies those.")
    source = Path(config.run or "").expanduser()
    if _is_record(config.run):
        if config.simulations:
            raise UserError("--simulations is for a player, and a record is only replayed.")
        series, clip = games.recorded_games(source, config.game, config.max_steps), source.with_suffix(".gif")
    else:
        series = games.played_games(config.game, config.run, config.simulations, config.seed, config.max_steps)
        clip = source / CLIP if source.is_dir() else Path(CLIP)
    with _screen(config, games.Scenery(), games.FPS, path, clip) as screen:
        for count, scenes in enumerate(series, 1):
            last = screen.play(scenes, f"game {count}")
            moves = f"{len(last.position.moves):,} move{'s' * (len(last.position.moves) != 1)}"
            print(f"Game {count}: {last.ending or 'Left early'} after {moves}", flush=True)
            if _is_enough(config, screen, count):
                return
        if isinstance(screen, Window):  # a record's last board stays until the window is closed
            screen.play([replace(last, seconds=math.inf)], f"game {count}")


@contextmanager
def _screen(config: Config, composer: Any, fps: float, path: Path | None, spare: Path) -> Iterator[Screen]:
    """`spare` names the clip where there is neither a `path` nor a display."""
    if path is None and has_display():
        with closing(Window(composer, config.speed)) as window:
            yield window
    elif path and path.suffix.lower() == STILL:
        yield Still(composer, path)
        print(f"Drew the last picture ({path.stat().st_size / 1000:,.0f} kB) in {path}")
    else:
        with Clip(path or unused_name(spare), fps * config.speed) as clip:
            yield Recording(composer, clip, config.speed)
        recorded = "Recorded" if path else "There is no display, so this recorded"
        print(f"{recorded} {clip.seconds:.1f} s ({clip.path.stat().st_size / 1000:,.0f} kB) to {clip.path}")


def _is_record(run: str | None) -> bool:
    return run is not None and run.lower().endswith(".sgf") and not Path(run).expanduser().is_dir()


def _is_enough(config: Config, screen: Screen, played: int) -> bool:
    if screen.closed or config.episodes:
        return screen.closed or played == config.episodes
    return isinstance(screen, Still) or (isinstance(screen, Recording) and screen.clip.seconds >= SHORTEST_CLIP)


def _play(config: Config, player: Player, screen: Screen, cap: int) -> None:
    for episode in itertools.count(1):
        moments = player.episode(derive_seed(config.seed, "watch", episode), cap, config.stochastic)
        last = screen.play(moments, f"episode {episode}  ·  {'sampled' if config.stochastic else 'greedy'} actions")
        ending = "stopped at the cap; see --max-steps" if last.ending == CAPPED else last.ending or "left early"
        steps = f"{last.step:,} step{'s' * (last.step != 1)}"
        print(f"Episode {episode}: return {number(last.total)} in {steps} ({ending})", flush=True)
        if _is_enough(config, screen, episode):
            return


if __name__ == "__main__":
    cli.run(lambda: watch(cli.parse(Config, __doc__)))
