"""The encoder that an image model's run becomes. It reads each frame of an observation by itself."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agents.core.inputs import Inputs
from agents.core.pictures import Frames, Picture
from envs.batch import BatchEnv, Step
from envs.spaces import Part
from runkit.storage import State
from supervised.nets.encoder import EncoderPlan, ImageEncoder


class Pretrained(nn.Module):
    """From images [N, ...] to features [N, size]. Features that were worked out earlier pass through."""

    rows: Tensor
    columns: Tensor

    def __init__(self, part: Part, plan: EncoderPlan) -> None:
        super().__init__()
        channels, height, width = plan.shape
        self.picture, self.channels = Picture(part), channels
        complaint = f"The encoder reads {height}x{width}x{channels} images, and {{}}. Try --pixels."
        self.frames = Frames(part, self.picture, channels, complaint)
        self.resizes = self.frames.sides != (height, width)
        self.register_buffer("rows", _resizing(self.frames.sides[0], height).T, persistent=False)
        self.register_buffer("columns", _resizing(self.frames.sides[1], width), persistent=False)
        self.network = ImageEncoder(plan)
        self.size = self.frames.count * self.network.size

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x
        images = self.frames(self.picture(x)).reshape(-1, *self.frames.sides, self.channels).permute(0, 3, 1, 2)
        return self.network(self.rows @ images @ self.columns if self.resizes else images).reshape(-1, self.size)


class Perceived:
    """Environments whose images have been through a frozen encoder: once, and not again in every update."""

    def __init__(self, envs: BatchEnv, perceive: Callable[[Inputs], Inputs]) -> None:
        self.envs, self.perceive = envs, perceive
        self.num_envs, self.observations, self.actions = envs.num_envs, envs.observations, envs.actions
        self.state_dict, self.close = envs.state_dict, envs.close

    def reset(self, seed: int) -> Step:
        return self._seen(self.envs.reset(seed))

    def step(self, actions: np.ndarray) -> Step:
        return self._seen(self.envs.step(actions))

    def load_state_dict(self, state: State) -> Step:
        return self._seen(self.envs.load_state_dict(state))

    def _seen(self, step: Step) -> Step:
        obs = self.perceive(step.obs)
        # Learning needs an episode's last observation only where a time limit cut it.
        return step._replace(obs=obs, final_obs=self.perceive(step.final_obs) if step.truncated.any() else obs)


def _resizing(before: int, after: int) -> Tensor:
    """Smooth resizing along one axis as a matrix [before, after], which exports to ONNX as it is."""
    return F.interpolate(torch.eye(before)[None, None], (before, after), mode="bilinear", antialias=True)[0, 0]
