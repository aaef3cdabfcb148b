"""What a run of AlphaGo or AlphaZero has learned, and the players that can be made of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy import ndarray

from agents.games.network import CPU, CPU_BATCH, BoardNetwork, Inference
from agents.games.players import Searcher
from agents.search.evaluators import Mixed, Remembering
from agents.search.playouts import Playouts, pattern_count
from agents.search.search import Evaluator
from envs.games.catalogue import GAMES, make_game
from envs.games.game import Game
from runkit import runs
from runkit.errors import UserError
from runkit.storage import State, read_state

KIND = "board_game"
FULL = "full"
# An AlphaGo run can also play with a part of what it learned.
PARTS = {
    "supervised": "the policy network that learned from records, without search",
    "reinforced": "that network after self-play, without search",
    "playouts": "search with the playout policy alone",
    "priors": "search with the policy network's priors and the playouts",
    "value": "search with the priors and the value network",
    FULL: "search with all that was learned",
}
WITHOUT_SEARCH = ("supervised", "reinforced")


@dataclass
class Model:
    """AlphaZero has one network, "both". AlphaGo has "supervised", "reinforced" and "value", and `playout_weights`."""

    game_name: str
    komi: float | None
    networks: dict[str, BoardNetwork]
    playout_weights: ndarray | None = None
    playout_share: float = 0.0  # of a leaf's value

    @property
    def parts(self) -> tuple[str, ...]:
        return (FULL,) if "both" in self.networks else tuple(PARTS)

    def game(self, given: str | Game | None = None, komi: float | None = None) -> Game:
        """The game that it learned, by default at its own komi. A user's must be `given`: a run imports nothing."""
        if given is None and self.game_name not in GAMES:
            raise UserError(f"This run plays {self.game_name}, a game of your own. Name its module with --game.")
        game = make_game(given or self.game_name, komi)
        if komi is None and isinstance(given or "", str) and game.name == self.game_name:
            game = make_game(given or self.game_name, self.komi)
        self._check(game)
        return game

    def evaluator(
        self,
        game: Game,
        part: str = FULL,
        seed: int = 0,
        device: torch.device = CPU,
        threads: int = 1,
        batch: int = CPU_BATCH,
    ) -> Evaluator:
        self._check(game)
        if part not in self.parts:
            raise UserError(f"This run has no part named {part!r}. It has: {', '.join(self.parts)}.")

        def network(name: str) -> Evaluator:
            return Remembering(game, Inference(game, self.networks[name], device, threads, batch).of_planes)

        if self.playout_weights is None and game.komi == self.komi:
            return network("both")
        playouts = Playouts(game, self.playout_weights, seed)
        if part == "playouts":
            return playouts
        if "both" in self.networks:
            policy = value = network("both")
        else:
            policy, value = network(part if part in WITHOUT_SEARCH else "supervised"), network("value")
        share = {"priors": 1.0, FULL: self.playout_share}.get(part, 0.0)
        # A network's values hold only for the komi that it learned.
        return Mixed(policy, value, playouts, share if game.komi == self.komi else 1.0)

    def player(
        self,
        game: str | Game | None = None,
        part: str = FULL,
        *,
        simulations: int | None = None,
        seconds: float | None = None,
        seed: int = 0,
        threads: int = 1,
    ) -> Searcher:
        """With no budget, it takes 800 simulations a move."""
        game = self.game(game)
        if part in WITHOUT_SEARCH:
            simulations, seconds = 1, None
        evaluator = self.evaluator(game, part, seed, threads=threads)
        return Searcher(game, evaluator, simulations=simulations, seconds=seconds, seed=seed)

    def snapshot(self) -> State:
        networks = {name: network.snapshot() for name, network in self.networks.items()}
        weights = None if self.playout_weights is None else self.playout_weights.copy()
        facts = {"kind": KIND, "game": self.game_name, "komi": self.komi, "playout_share": self.playout_share}
        return facts | {"networks": networks, "playout_weights": weights}

    @classmethod
    def from_snapshot(cls, snapshot: State) -> Model:
        networks = {name: BoardNetwork.from_snapshot(part) for name, part in snapshot["networks"].items()}
        weights = snapshot["playout_weights"]
        if set(networks) != ({"both"} if weights is None else {*WITHOUT_SEARCH, "value"}):
            raise ValueError("a network is missing")
        weights = None if weights is None else np.asarray(weights, np.float32)
        if weights is not None and not (np.abs(weights) < 100).all():
            raise ValueError("the playout policy is damaged")
        return cls(str(snapshot["game"]), snapshot["komi"], networks, weights, float(snapshot["playout_share"]))

    def _check(self, game: Game) -> None:
        if game.name != self.game_name:
            raise UserError(f"This run plays {self.game_name}, not {game.name}.")
        designs = {(network.design["shape"], network.design["moves"]) for network in self.networks.values()}
        weights = self.playout_weights
        if designs != {(game.shape, len(game.moves))} or (
            weights is not None and weights.shape != (pattern_count(game),)
        ):
            raise UserError(f"This run learned another version of {game.name}: its planes, moves or patterns differ.")


def load_model(run: str | Path) -> Model:
    folder = Path(run).expanduser()
    command, snapshot = runs.read_config(folder)["command"], read_state(folder / runs.POLICY)
    if snapshot.get("kind") != KIND:
        raise UserError(f"{folder} is a run of {command}. A board-game player comes from alphazero or alphago.")
    try:
        return Model.from_snapshot(snapshot)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
        raise UserError(f"{folder / runs.POLICY} does not hold a player: {error!r}") from None
