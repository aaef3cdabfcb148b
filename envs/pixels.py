"""An environment's rendering as its observation."""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from envs.adapter import STEP_API, reset_env, wrong_api
from envs.display import has_display, mujoco_without_display, quiet_pygame
from runkit.errors import UserError

NO_OPENGL = "With no display, MuJoCo needs the EGL library, or OSMesa and MUJOCO_GL=osmesa."


class Pixels(gym.Wrapper):
    """Observations are the rendering, averaged down to `size` x `size`. `render` still gives all of it.

    Gymnasium's AddRenderObservation would reset the environment to learn the size, and its resizing needs OpenCV.
    """

    def __init__(self, env: gym.Env, size: int, name: str) -> None:
        # Our games draw an observation of their own, and it must be the same however the game was made.
        self.drawn = getattr(env.unwrapped, "PIXEL_SIZE", None) == size and hasattr(env.unwrapped, "pixels")
        if env.render_mode != "rgb_array" and not self.drawn:
            raise UserError(f"For pixels, make {name} with render_mode='rgb_array', or pass its id or its class.")
        super().__init__(env)
        self.size, self.name = size, name
        self.observation_space = gym.spaces.Box(0, 255, (size, size, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        _, info = self.env.reset(seed=seed, options=options) if options else reset_env(self.env, seed)
        with quiet_pygame():
            has_display()  # starts pygame in a way that works without one, before the first drawing would
            return self.observe(), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict]:
        answer = self.env.step(action)
        if not isinstance(answer, tuple | list) or len(answer) != 5:
            raise wrong_api(answer, STEP_API)
        return self.observe(), *answer[1:]

    def close(self) -> None:
        if viewer := _mujoco_viewer(self.env):  # or it would be freed later, from another environment's context
            viewer.make_context_current()
            viewer.con.free()
        super().close()

    def observe(self) -> np.ndarray:
        if self.drawn:
            return self.env.get_wrapper_attr("pixels")()
        picture = Image.fromarray(rendering(self.env, self.name))
        return np.array(picture.resize((self.size, self.size), Image.Resampling.BOX))


class Filmed(gym.ObservationWrapper):
    """Observations are pairs: the environment's own, and what `Pixels` would give."""

    def __init__(self, env: gym.Env, size: int, name: str) -> None:
        super().__init__(env)
        self.camera = Pixels(env, size, name)
        self.observation_space = gym.spaces.Tuple([env.observation_space, self.camera.observation_space])
        with quiet_pygame():
            has_display()

    def observation(self, observation: Any) -> tuple[Any, np.ndarray]:
        return observation, self.camera.observe()

    def close(self) -> None:
        self.camera.close()


def rendering(env: gym.Env, name: str) -> np.ndarray:
    """What `env.render()` draws, as RGB bytes [H, W, 3]. It may be the environment's own array."""
    try:
        picture = _render(env, name)
    except (NotImplementedError, gym.error.DependencyNotInstalled) as error:
        raise UserError(f"{name} cannot render: {str(error) or 'it has no render() method.'}") from None
    if not (isinstance(picture, np.ndarray) and picture.ndim == 3 and picture.shape[2] in (3, 4) and picture.size):
        found = f"shape {picture.shape}" if isinstance(picture, np.ndarray) else type(picture).__name__
        raise UserError(f"{name} cannot render: render() must return an RGB array [H, W, 3], not {found}.")
    if picture.dtype.kind == "f" and picture.max() <= 1:
        picture = picture * 255
    return picture[..., :3].astype(np.uint8, copy=False)


def _render(env: gym.Env, name: str) -> Any:
    if viewer := _mujoco_viewer(env):
        viewer.make_context_current()  # Gymnasium draws in whichever OpenGL context was made last
    elif hasattr(env.unwrapped, "mujoco_renderer"):
        try:
            with mujoco_without_display():
                return env.render()
        except Exception as error:
            raise UserError(f"{name} cannot render ({error}). {NO_OPENGL}") from None
    return env.render()


def _mujoco_viewer(env: gym.Env) -> Any:
    """None until a MuJoCo environment has first rendered."""
    return getattr(getattr(env.unwrapped, "mujoco_renderer", None), "viewer", None)
