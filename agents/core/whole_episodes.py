"""Collect episodes from their first step to their last."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agents.core.collector import Collector
from agents.core.inputs import Inputs

NOISE_BLOCK = 128  # steps for which noise is drawn at once


class Episode(NamedTuple):
    inputs: Inputs  # a row for each step, and one more for where it ended
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool  # otherwise it was cut, and has a future


class WholeEpisodes(Collector):
    """Plays in rounds of one episode in each environment, of which each takes `length` steps at most.

    An environment that finishes early plays on while it waits. Those steps are counted but not kept: taking the
    episodes that happen to finish would favour short ones. If the round cut an episode, all go on as they are.
    """

    def collect(self, count: int, gamma: float) -> tuple[list[Episode], int]:
        """At least `count` episodes, and the number of steps that they took."""
        episodes: list[Episode] = []
        steps = 0
        while len(episodes) < count:
            steps += self._round(episodes, gamma)
        return episodes, steps

    def _round(self, episodes: list[Episode], gamma: float) -> int:
        lengths = np.full(self.envs.num_envs, self.length)
        finals = self.play(self._noise_until_all_end(lengths))
        longest = int(lengths.max())
        steps = int(np.count_nonzero(self.real[:longest]))
        cuts = np.flatnonzero(self.truncated[:longest])  # in the order of `finals`
        for i, length in enumerate(lengths.tolist()):
            start = int(not self.real[0, i])  # a vector environment may begin with a filler
            if start == length:
                continue
            inputs = tuple(part[start : length + 1, i].copy() for part in self.inputs)
            if finals and self.truncated[length - 1, i]:
                for part, final in zip(inputs, finals, strict=True):
                    part[-1] = final[cuts.searchsorted((length - 1) * len(lengths) + i)]
            actions, rewards = self.actions[start:length, i].copy(), self.rewards[start:length, i].copy()
            episodes.append(Episode(inputs, actions, rewards, bool(self.terminated[length - 1, i])))
        afresh = len(lengths) > 1 and (self.terminated[:longest] | self.truncated[:longest]).any(0).all()
        if afresh:
            for array in (self.rewards, self.terminated, self.truncated):  # so that the statistics leave out the waits
                array[:longest][np.arange(longest)[:, None] >= lengths] = 0
        self.tally(longest, gamma)
        if afresh:
            self.restart()
        return steps

    def _noise_until_all_end(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Writes each episode's length as it ends."""
        playing = np.ones(len(lengths), bool)
        for start in range(0, self.length, NOISE_BLOCK):
            block = self.policy.noise(self.rng, min(NOISE_BLOCK, self.length - start), len(lengths))
            for t, noise in enumerate(block, start):
                yield noise
                if 1 in self.terminated[t].tobytes() or 1 in self.truncated[t].tobytes():
                    ended = playing & (self.terminated[t] | self.truncated[t])
                    lengths[ended], playing[ended] = t + 1, False
                    if 1 not in playing.tobytes():
                        return
