"""An environment's rendering as its observation."""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from envs.adapter import STEP_API, reset_env, wrong_api
from envs.display import has_display, quiet_pygame
from runkit.errors import UserError

MUJOCO_WITHOUT_DISPLAY = "With no display, MuJoCo needs the library EGL or OSMesa, and MUJOCO_GL set to egl or osmesa."


class Pixels(gym.Wrapper):
    """Observations are the rendering, averaged down to `size` x `size`. `render` still gives all of it.

    Gymnasium's AddRenderObservation would reset the environment to learn the size, and its resizing needs OpenCV.
    """

    def __init__(self, env: gym.Env, size: int, name: str) -> None:
        if env.render_mode != "rgb_array":
            raise UserError(f"For pixels, make {name} with render_mode='rgb_array', or pass its id or its class.")
        super().__init__(env)
        self.size, self.name = size, name
        self.observation_space = gym.spaces.Box(0, 255, (size, size, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        _, info = self.env.reset(seed=seed, options=options) if options else reset_env(self.env, seed)
        with quiet_pygame():
            has_display()  # starts pygame in a way that works without one, before the first drawing would
            return self._observe(), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict]:
        answer = self.env.step(action)
        if not isinstance(answer, tuple | list) or len(answer) != 5:
            raise wrong_api(answer, STEP_API)
        return self._observe(), *answer[1:]

    def _observe(self) -> np.ndarray:
        picture = Image.fromarray(rendering(self.env, self.name))
        return np.array(picture.resize((self.size, self.size), Image.Resampling.BOX))


def rendering(env: gym.Env, name: str) -> np.ndarray:
    """What `env.render()` draws, as RGB bytes [H, W, 3]. It may be the environment's own array."""
    try:
        picture: Any = env.render()
    except (NotImplementedError, gym.error.DependencyNotInstalled) as error:
        raise UserError(f"{name} cannot render: {str(error) or 'it has no render() method.'}") from None
    except Exception as error:
        if not hasattr(env.unwrapped, "mujoco_renderer"):
            raise
        raise UserError(f"{name} cannot render ({error}). {MUJOCO_WITHOUT_DISPLAY}") from None
    if not (isinstance(picture, np.ndarray) and picture.ndim == 3 and picture.shape[2] in (3, 4) and picture.size):
        found = f"shape {picture.shape}" if isinstance(picture, np.ndarray) else type(picture).__name__
        raise UserError(f"{name} cannot render: render() must return an RGB array [H, W, 3], not {found}.")
    if picture.dtype.kind == "f" and picture.max() <= 1:
        picture = picture * 255
    return picture[..., :3].astype(np.uint8, copy=False)
