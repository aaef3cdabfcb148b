"""What may be done to a task's observations before an agent sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

import gymnasium as gym
from msgspec import Meta

from envs import atari, making
from envs.pixels import Pixels
from runkit.errors import UserError
from runkit.settings import build

PIXEL_SIZE = 64

PixelSize = Annotated[int, Meta(ge=8, le=1024)]
StackSize = Annotated[int, Meta(ge=1, le=256)]


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """None leaves the choice to the task. `Task.preprocessing` has every choice made."""

    pixels: bool = False
    pixel_size: PixelSize = PIXEL_SIZE
    frame_stack: StackSize | None = None
    atari: bool | None = None

    @classmethod
    def asked_in(cls, settings: Mapping[str, Any]) -> Self:
        return build(cls, {field.name: settings[field.name] for field in fields(cls) if field.name in settings})

    @classmethod
    def stored_in(cls, settings: Mapping[str, Any]) -> Self:
        """A run whose settings say nothing saw the environment's own observations, even in an Atari game."""
        return cls.asked_in({"frame_stack": 1, "atari": False, **settings})

    def resolved(self, atari_by_default: bool) -> Preprocessing:
        if self.pixels and self.atari:
            raise UserError("--pixels and --atari are two ways to make an image of a game. Choose one.")
        if self.pixel_size != PIXEL_SIZE and not self.pixels:
            raise UserError("--pixel-size is the size of the observations that --pixels makes. Add --pixels.")
        as_atari = atari_by_default and not self.pixels if self.atari is None else self.atari
        frames = self.frame_stack or (atari.FRAME_STACK if as_atari else 1)
        return Preprocessing(pixels=self.pixels, pixel_size=self.pixel_size, frame_stack=frames, atari=as_atari)

    def describe(self) -> str:
        """Empty where observations are left as they are."""
        steps = {
            "Atari preprocessing": self.atari,
            f"{self.pixel_size}x{self.pixel_size} pixels": self.pixels,
            f"stacks of {self.frame_stack}": (self.frame_stack or 1) > 1,
        }
        return ", ".join(text for text, applies in steps.items() if applies)

    def make(self, recipe: making.Recipe, kwargs: dict[str, Any], name: str, render_mode: str | None = None) -> gym.Env:
        """A new environment whose observations are single frames. Stacking them is left to the caller."""
        if self.pixels and render_mode not in (None, "rgb_array"):
            raise UserError(f"With --pixels, {name} renders as rgb_array, so it cannot render as {render_mode}.")
        if self.atari:
            return atari.make(recipe, kwargs, name, render_mode)
        return self.wrap(making.make_in_mode(recipe, kwargs, name, "rgb_array" if self.pixels else render_mode), name)

    def wrap(self, env: gym.Env, name: str) -> gym.Env:
        """The same for an environment that is already made."""
        if self.atari:
            return atari.wrap(env, name)
        return Pixels(env, self.pixel_size, name) if self.pixels else env
