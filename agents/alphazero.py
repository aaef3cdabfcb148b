"""Learn a board game from self-play alone, with AlphaZero.

One network gives a policy p and a value v. A search guided by them plays better than p does, so its visit shares pi are
a better policy to learn, and the games that it plays against itself give values z to learn (Silver et al., 2018).
"""

import time
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from torch import Tensor

from agents.games.command import main
from agents.games.examples import Columns, Examples, joined
from agents.games.learner import GameConfig, GameLearner
from agents.games.model import Model
from agents.games.network import cross_entropy
from agents.games.self_play import SelfPlay
from agents.search.evaluators import Remembering
from runkit.hardware import using_threads
from runkit.seeds import derive_seed
from runkit.settings import Fraction, Natural, Positive
from runkit.storage import State
from runkit.threads import side_by_side

MOVES_PER_ITERATION = 8  # in each of the games that are played side by side


@dataclass(frozen=True, kw_only=True)
class AlphaZeroConfig(GameConfig):
    simulations: Annotated[int, Meta(ge=2, le=10_000)] = 64  # For each move of self-play.
    exploration: Positive = 1.5  # PUCT's c.
    noise: Fraction = 0.25  # The share of Dirichlet noise in the root's priors.
    opening_moves: Annotated[int, Meta(ge=0, le=1000)] = 2  # A game starts with up to so many random moves.
    sampled_moves: Natural = 12  # Up to this move, moves are drawn by their visits. After it, the best is played.
    stray: Fraction = 0.05  # The chance that a move is any that is not proven worse.
    trace: Fraction = 0.8  # Lambda: 1 learns each game's result, and 0 the search's own values.
    reuse: Annotated[float, Meta(gt=0, le=1000)] = 4  # How often a position is learned from, on average.
    window: Annotated[float, Meta(gt=0, le=1)] = 0.3  # The latest share of all positions that batches are drawn from.
    capacity: Annotated[int, Meta(ge=1, le=10_000_000)] = 500_000  # The most that this may be.


def alphazero_loss(logits: Tensor, v: Tensor, legal: Tensor, pi: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """-pi . log p, and (z - v)^2."""
    return cross_entropy(logits, legal, pi).mean(), (z - v).square().mean()


class AlphaZero(GameLearner[AlphaZeroConfig]):
    name = "alphazero"
    config_class = AlphaZeroConfig
    saved = ("descent", "examples", "owed")

    def build(self) -> None:
        config, game = self.config, self.game
        self.network, self.descent = self.new_network("both")
        self.model = Model(game.name, game.komi, {"both": self.network})
        self.examples, self.owed = Examples(game, config.capacity), 0.0  # gradient steps
        self.captured_update = self.captured(self.update, "planes", "legal", "policy", "value")

        self.frozen = self.inference(self.network)
        self.memories = [Remembering(game, self.frozen.of_planes) for _ in range(self.workers)]
        self.players = [
            SelfPlay(game, memory, config, config.parallel_games, derive_seed(config.seed, "self-play", index))
            for index, memory in enumerate(self.memories)
        ]

    def iterate(self, rng: np.random.Generator) -> None:
        config, started = self.config, time.perf_counter()
        new = self.play(rng)
        played = time.perf_counter()
        self.examples.add(new)
        self.steps += len(new["value"])
        self.owed += config.reuse * len(new["value"]) / config.batch_size

        lr, losses = self.scheduled_lr(self.spent() / self.budget, self.descent), []
        window = max(int(config.window * self.examples.added), 4 * len(new["value"]), config.batch_size)
        while self.owed > 0:
            batch = self.examples.sample(config.batch_size, rng, window)
            losses.append(
                np.array(self.captured_update(lr, batch["planes"], batch["legal"], batch["policy"], batch["value"]))
            )
            self.owed -= 1
        self.descent.check_finite(self.steps)
        if losses:
            policy_loss, value_loss = np.mean(losses, 0).tolist()
            self.figures = {"train/policy_loss": policy_loss, "train/value_loss": value_loss, "train/learning_rate": lr}
            self.figures["time/self_play_share"] = (played - started) / (time.perf_counter() - started)

    def play(self, rng: np.random.Generator) -> Columns:
        self.frozen.update(self.network)
        streams, moves = rng.spawn(self.workers), MOVES_PER_ITERATION * self.config.parallel_games

        def play_share(index: int) -> Columns:
            self.memories[index].forget()
            return self.players[index].play(moves, streams[index])

        with using_threads(1):
            return joined(side_by_side(play_share, range(self.workers)))

    def update(self, lr: Tensor, planes: Tensor, legal: Tensor, pi: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        logits, v = self.network(planes)
        policy_loss, value_loss = alphazero_loss(logits, v, legal, pi, z)
        self.descent.step(policy_loss + value_loss, lr)
        return policy_loss.detach(), value_loss.detach()

    def remark(self) -> str:
        losses = [
            f"{part} loss {self.figures[f'train/{part}_loss']:.3f}" for part in ("policy", "value") if self.figures
        ]
        return "  ".join([f"{self.steps:,} positions", *losses])

    def state_dict(self) -> State:
        return super().state_dict() | {
            "players": {str(i): player.state_dict() for i, player in enumerate(self.players)}
        }

    def load_state_dict(self, state: State) -> None:
        """With fewer threads than before, some unfinished games are dropped."""
        super().load_state_dict(state)
        for index, player in enumerate(self.players):
            if str(index) in state["players"]:
                player.load_state_dict(state["players"][str(index)])


if __name__ == "__main__":
    main(AlphaZero)
