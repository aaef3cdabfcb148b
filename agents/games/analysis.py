"""The best move and its value in many positions, searched side by side."""

import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from agents.games.players import SIMULATIONS
from agents.search.search import MEMORY, Search, tree_bytes
from envs.games.boards import Boards
from envs.games.game import ONGOING, Game
from runkit.errors import UserError
from runkit.jobs import cores
from runkit.seeds import derive_seed

if TYPE_CHECKING:
    from agents.games.model import Model

CPU_TREES, GPU_TREES = 128, 2048


class Analyst:
    """With no model, plain search. Chunks of `trees` positions are shared among threads, each with its own trees."""

    def __init__(
        self,
        game: Game,
        model: Model | None = None,
        part: str = "full",
        *,
        simulations: int = SIMULATIONS,
        device: str = "cpu",
        threads: int | None = None,
        seed: int = 0,
    ) -> None:
        self.game, self.model, self.part, self.simulations, self.seed = game, model, part, simulations, seed
        self.device: Any = device
        if model:
            from agents.games.model import WITHOUT_SEARCH
            from runkit.hardware import Hardware

            self.device = Hardware.choose(next(iter(model.networks.values())), 1, device, 1, False).device
            self.simulations = 1 if part in WITHOUT_SEARCH else simulations
        elif device not in ("auto", "cpu"):
            raise UserError(f"Plain search has no network to run on {device}. Leave out --device, or give --run.")
        on_cpu = not model or self.device.type == "cpu"
        self._stride = 16 if model else 256  # simulations between looks at whether the work is still wanted
        self.threads = (threads or cores()) if on_cpu else 1
        self._tree_bytes = tree_bytes(game, self.simulations)
        fitting = MEMORY * (1 if on_cpu else 8) // self._tree_bytes
        self.trees = min(CPU_TREES if on_cpu else GPU_TREES, fitting)

    def stream(self, chunks: Iterable[ndarray]) -> Generator[tuple[ndarray, ndarray]]:
        """The moves and values for each chunk of at most `trees` unfinished states, in order. It reads little ahead."""
        own, stop, waiting = threading.local(), threading.Event(), deque[Future]()

        def search_chunk(number: int, states: ndarray) -> tuple[ndarray, ndarray]:
            search = own.search = getattr(own, "search", None) or self._search()
            trees = search.all[: len(states)]
            search.reseed(derive_seed(self.seed, "analysis", number))
            search.plant(states)
            for done in range(0, self.simulations, self._stride):
                if stop.is_set() or (search.forest.nodes["winner"][trees, 0] != ONGOING).all():
                    break
                search.run(min(self.simulations - done, self._stride), trees=trees)
            found = search.findings(trees)
            return found.move, found.value

        with ExitStack() as stack:
            if self.model:
                from runkit.hardware import using_threads

                stack.enter_context(using_threads(1))
            if self.threads == 1:
                yield from starmap(search_chunk, enumerate(chunks))
                return
            pool = stack.enter_context(ThreadPoolExecutor(self.threads))
            stack.callback(stop.set)
            for number, states in enumerate(chunks):
                waiting.append(pool.submit(search_chunk, number, states))
                if len(waiting) > 2 * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def _search(self) -> Search:
        evaluator = (
            self.model.evaluator(self.game, self.part, device=self.device, batch=self.trees) if self.model else None
        )
        return Search(self.game, evaluator, trees=self.trees, memory=(self.trees + 1) * self._tree_bytes)


def analyse(game: Game, states: ndarray, model: Model | None = None, **settings: Any) -> tuple[ndarray, ndarray]:
    """The chosen move in each state, and its value to the mover, from -1 to 1. The settings are `Analyst`'s."""
    states = np.ascontiguousarray(states, np.int64)
    if states.shape[1:] != game.start.shape or not len(states):
        raise UserError(f"Give one or more states of {game.name} as rows of {len(game.start)}, not {states.shape}.")
    if len(over := np.flatnonzero(Boards(game).winners(states) != ONGOING)):
        raise UserError(f"The game in row {over[0]} is over, so there is no move to choose.")
    analyst = Analyst(game, model, **settings)
    chunks = (states[start : start + analyst.trees] for start in range(0, len(states), analyst.trees))
    moves, values = zip(*analyst.stream(chunks), strict=True)
    return np.concatenate(moves), np.concatenate(values)
