"""Play an environment from the keyboard."""

import dataclasses
from typing import Annotated, Any

import tyro

from envs.display import has_display, quiet_pygame
from envs.task import Task
from runkit import cli
from runkit.errors import UserError
from runkit.settings import Natural, Positive


@dataclasses.dataclass
class Config:
    # A registered id, module:Id or module:Class.
    env: Annotated[str, tyro.conf.Positional]
    # Arguments for the environment, as JSON.
    env_kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Steps a second. Default: the environment's own pace.
    fps: Positive | None = None
    # Fixes the episodes. Default: new ones each time.
    seed: Natural | None = None


def play(config: Config) -> list[float]:
    """Until the window is closed. Returns the scores of the finished episodes."""
    with quiet_pygame():
        import pygame

        from envs.keyboard import controls_for
        from envs.playing import Play

        display = has_display()
        task = Task(config.env, config.env_kwargs)
        with task.single("rgb_array") as env:
            pygame.display.init()  # an environment may have shut it down as it closed
            controls = controls_for(env, task.name)
            if not display:
                raise UserError("There is no display to open a window on. Play on a desktop, or through ssh -X.")
            game = Play(env, task.name, dataclasses.replace(controls, fps=config.fps or controls.fps), config.seed)
            game.run()
        pygame.display.quit()
    return game.scores


def main() -> None:
    play(cli.parse(Config, __doc__))


if __name__ == "__main__":
    cli.run(main)
