"""What surrounds AlphaGo and AlphaZero: settings, a budget in minutes, `learn`, `save` and evaluation."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta
from torch import Tensor

from agents.core.catalogue import title_of
from agents.core.resolving import over_file, presets_of
from agents.games.model import Model
from agents.games.network import BoardNetwork, Inference
from agents.games.yardstick import Standing, measure
from envs.games.catalogue import GAMES, make_game
from envs.games.game import Game
from runkit import runs
from runkit.capture import Captured
from runkit.config import RunConfig
from runkit.descent import MuonDescent
from runkit.errors import UserError
from runkit.hardware import Hardware, seeded
from runkit.keeper import PLACES, Keeper, changed, places_in, stored_settings
from runkit.logs import Row
from runkit.loop import Clock, Plan, Trainer
from runkit.seeds import derive_seed
from runkit.settings import Count, Finite, NonNegative, Positive, build
from runkit.storage import State, restore_states, states_of

CHANGEABLE = ("minutes", "iterations", "eval_games", "device", "threads")
COUNTERS = ("steps", "iteration", "seconds")
EVALUATIONS, BETWEEN_EVALUATIONS = 10, {"seconds": 120, "iterations": 20}  # at most, and at least
MAX_GRAD_NORM, WARM_UP = 5.0, 100

BatchSize = Annotated[int, Meta(ge=2, le=65_536)]
Layers = Annotated[tuple[Annotated[int, Meta(ge=1, le=4096)], ...], Meta(min_length=1, max_length=8)]


@dataclass(frozen=True, kw_only=True)
class GameConfig(RunConfig):
    game: str | None = None  # tictactoe, connect4, go5, go7, go9, or a module of your own.
    komi: Finite | None = None  # Go's. Default: 9 on 7x7, otherwise 7.5.
    minutes: Annotated[float, Meta(gt=0, le=1e6)] = 10  # The time to train for, in all.
    iterations: Count | None = None  # A budget in place of --minutes, with which a seed reproduces.
    width: Annotated[int, Meta(ge=1, le=1024)] = 48  # Channels of the residual network.
    blocks: Annotated[int, Meta(ge=1, le=64)] = 3  # And its blocks, of two layers each.
    hidden: Layers = (128,)  # The dense layers after them.
    lr: Positive = 4e-3  # The learning rate at its peak.
    weight_decay: NonNegative = 0.05  # Each step shrinks the matrices by this times the learning rate.
    batch_size: BatchSize = 256  # Positions in a gradient step.
    parallel_games: Annotated[int, Meta(ge=1, le=16_384)] = 256  # On each thread. On a GPU the default is 2,048.
    eval_games: Annotated[int, Meta(ge=2, le=10_000)] = (
        32  # Against plain search, in each evaluation; rounded up to pairs.
    )


class GameLearner[Config: GameConfig](ABC):
    """An algorithm fills in the abstract methods, which make it a `runkit.loop.Learner`."""

    name: ClassVar[str]
    config_class: type[Config]
    saved: ClassVar[tuple[str, ...]]  # what a checkpoint holds: JSON values, or parts with a `state_dict`
    model: Model  # the one being trained

    def __init__(self, game: str | Game | None = None, **settings: Any) -> None:
        """The settings are the command's flags."""
        settings = over_file(settings)
        game = game or settings.get("game")
        given = {name: value for name, value in settings.items() if name not in ("game", *PLACES)}
        resume, self.folder = places_in(settings)
        self.game, self.config = self._resumed(resume, game, given) if resume else self._new(game, given)
        if self.folder and not resume:
            runs.check_free(self.folder)
        self.steps, self.iteration, self.seconds, self.verbose = 0, 0, 0.0, False
        self.trainer = Trainer(self)
        self.keeper = Keeper(self.name, self.trainer)
        self.figures: Row = {}
        self._started: float | None = None  # the iteration under way

        config = self.config
        sample = self._untrained("sample")
        self.hardware = Hardware.choose(sample, config.batch_size, config.device, config.threads, True, mixed=True)
        self.on_cpu = self.hardware.device.type == "cpu"
        if (
            not resume
            and not self.on_cpu
            and "parallel_games" not in given | presets_of(self.name).get(self.game.name, {})
        ):
            self.config = replace(config, parallel_games=2048)
        self.workers = self.hardware.threads if self.on_cpu else 1  # that call networks side by side
        self.build()
        if resume:
            with self.keeper.restoring(resume):
                self.config = replace(self.config, resume=str(resume))
            self._check_budget(stored_settings(resume, self.name))
        self.prepare(given)

    @abstractmethod
    def build(self) -> None:
        """Make `model` and the algorithm's own parts."""

    def prepare(self, given: dict[str, Any]) -> None:
        """Fetch what the run still needs from outside, so that a mistake shows before it starts."""

    @abstractmethod
    def iterate(self, rng: np.random.Generator) -> None:
        """A second or two of work, which adds to `steps` and leaves what is to be logged in `figures`."""

    @abstractmethod
    def remark(self) -> str:
        """For the progress line."""

    def greeting(self) -> str:
        """What the command says before it starts."""
        return ""

    def learn(self, minutes: float | None = None, *, verbose: bool = False) -> Self:
        """Train to the end of the budget, or for so many more minutes. With `out` set, the run is saved as it goes."""
        if minutes is not None:
            more = build(self.config_class, {"minutes": minutes}).minutes
            self.config = replace(self.config, minutes=self.seconds / 60 + more, iterations=None)
        self.verbose = verbose
        with ExitStack() as stack:
            stack.enter_context(self.hardware.active())
            stack.callback(self.close)
            if self.folder:
                stack.enter_context(self.keeper.writing(self.folder, self.config))
            self.trainer.run(self._plan(), self.folder, verbose)
        return self

    def save(self, folder: str | Path) -> Path:
        """Write a whole run folder, which can be played and resumed. Another run is never overwritten."""
        return self.keeper.save(Path(folder).expanduser(), self.config, self._plan())

    def close(self) -> None:
        """Stop any child processes."""

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return self.trainer.summary

    @property
    def unit(self) -> str:
        return "iterations" if self.config.iterations else "seconds"

    @property
    def budget(self) -> int:
        return self.config.iterations or math.ceil(round(60 * self.config.minutes, 6))

    def usage(self) -> dict[str, float]:
        """Up to this moment. The iteration under way counts."""
        running = 0.0 if self._started is None else time.perf_counter() - self._started
        return {"iterations": self.iteration, "seconds": self.seconds + running}

    def spent(self) -> float:
        return self.usage()[self.unit]

    def new_network(self, name: str) -> tuple[BoardNetwork, MuonDescent]:
        network = self._untrained(name).to(self.hardware.device)
        return network, MuonDescent(network, network.hidden_layers(), MAX_GRAD_NORM, self.config.weight_decay)

    def inference(self, network: BoardNetwork) -> Inference:
        return Inference(self.game, network, self.hardware.device, batch=self.config.parallel_games)

    def captured(self, update: Callable[..., tuple[Tensor, ...]], *columns: str, size: int = 0) -> Captured:
        """For an update that takes the learning rate, and then a batch of each of these columns of `Examples`."""
        size, moves = size or self.config.batch_size, len(self.game.moves)
        blank = {
            "planes": np.zeros((size, *self.game.shape), np.uint8),
            "legal": np.ones((size, moves), bool),
            "policy": np.zeros((size, moves), np.float32),
            "value": np.zeros(size, np.float32),
        }
        return self.hardware.capture(update, 0.0, *(blank[name] for name in columns))

    def scheduled_lr(self, progress: float, descent: MuonDescent) -> float:
        """It rises over the first steps, and falls to nothing over the last two thirds."""
        rise = (float(descent.moments.updates) + WARM_UP / 10) / WARM_UP
        return self.config.lr * max(min(rise, 1.0, 1.5 * (1 - progress)), 0.01)

    def step(self, progress: float) -> None:
        self.iteration, self._started = self.iteration + 1, time.perf_counter()
        try:
            self.iterate(np.random.default_rng(derive_seed(self.config.seed, "iteration", self.iteration)))
        finally:
            self.seconds, self._started = self.seconds + time.perf_counter() - self._started, None

    def metrics(self) -> Row:
        return self.figures

    def snapshot(self) -> State:
        return self.model.snapshot()

    def score(self, snapshot: State, seed: int, final: bool) -> Standing:
        return self.standing(snapshot, self.model.parts[-1], seed)

    def standing(self, snapshot: State, part: str, seed: int) -> Standing:
        model, games = Model.from_snapshot(snapshot), self.config.eval_games
        return measure(self.game, model, part, games, seed, self.hardware.device, self.workers)

    def state_dict(self) -> State:
        states = states_of(self, (*COUNTERS, *self.saved))
        return states | {"networks": {name: network.weights() for name, network in self.model.networks.items()}}

    def load_state_dict(self, state: State) -> None:
        for name, network in self.model.networks.items():
            network.restore(state["networks"][name])
        restore_states(self, (*COUNTERS, *self.saved), state)

    def _check_budget(self, before: dict[str, Any]) -> None:
        config, used = self.config, self.usage()[self.unit]
        if (config.minutes, config.iterations) != (before["minutes"], before["iterations"]) and self.budget <= used:
            flag, amount = ("iterations", f"{used:,}") if config.iterations else ("minutes", f"{used / 60:.3g}")
            raise UserError(f"The run has already taken {amount} {flag}. --{flag} is the total, so give more.")

    def _untrained(self, name: str) -> BoardNetwork:
        with seeded(derive_seed(self.config.seed, name)):
            return BoardNetwork.for_game(self.game, self.config.width, self.config.blocks, self.config.hidden)

    def _new(self, source: str | Game | None, given: dict[str, Any]) -> tuple[Game, Config]:
        game = make_game(source, build(self.config_class, given).komi)
        preset = presets_of(self.name).get(game.name, {})
        return game, build(self.config_class, preset | given | {"game": game.name, "komi": game.komi})

    def _resumed(self, folder: Path, source: str | Game | None, given: dict[str, Any]) -> tuple[Game, Config]:
        stored = stored_settings(folder, self.name)
        before = build(self.config_class, stored)
        if source is None and before.game not in GAMES:
            raise UserError(f"{folder} learns {before.game}, a game of your own. Name its module with --game.")
        same = isinstance(source, str) and make_game(source).name == before.game
        game = make_game(source or before.game, before.komi if same or source is None else None)
        given = ({"iterations": None} if "minutes" in given else {}) | given | {"game": game.name}
        return game, changed(self.config_class, stored, {"komi": game.komi} | given, CHANGEABLE)

    def _plan(self) -> Plan:
        every = max(math.ceil(self.budget / EVALUATIONS), BETWEEN_EVALUATIONS[self.unit])
        return Plan(
            title=f"{title_of(self.name)} on {self.game.name}, against plain search",
            seed=self.config.seed,
            steps=self.budget,
            eval_every=every,
            checkpoint_every=None,
            stop_at=None,
            unit="positions",
            clock=Clock(self.unit, self.spent, self.remark),
            keeps_latest=True,
        )
