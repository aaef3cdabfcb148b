"""Simulations a second of plain search against OpenSpiel's C++ MCTS, and what self-play spends outside the network."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyspiel

from agents.alphazero import AlphaZero
from agents.games.players import Searcher
from benchmarks.common import keep_to_one_core, print_table, spread
from envs.games.catalogue import make_game
from envs.games.position import Position
from runkit import cli

THEIRS = {"connect4": "connect_four", "go7": "go(board_size=7,komi=9.0)", "go9": "go(board_size=9,komi=7.5)"}


@dataclass(frozen=True)
class Config:
    simulations: tuple[int, ...] = (800, 20_000)  # A move.
    moves: int = 6  # The first of a game, each searched with a new tree.
    repeats: int = 5
    iterations: int = 20  # Of AlphaZero on Connect Four.


def rates(name: str, simulations: int, moves: int, seed: int) -> tuple[float, float]:
    """Both search the same positions, with one random playout a simulation, and both back up proofs."""
    game, their_game = make_game(name), pyspiel.load_game(THEIRS[name])
    ours, position, state = (
        Searcher(game, simulations=simulations, seed=seed),
        Position.start(game),
        their_game.new_initial_state(),
    )
    theirs = pyspiel.MCTSBot(
        their_game, pyspiel.RandomRolloutEvaluator(1, seed), 1.0, simulations, 10_000, True, seed, False
    )
    counts, seconds = np.zeros(2), np.zeros(2)
    for _ in range(moves):
        ours.forget()
        started = time.process_time()
        analysis = ours.think(position)
        between = time.process_time()
        root = theirs.mcts_search(state)
        seconds += between - started, time.process_time() - between
        counts += analysis.visits.sum(), root.explore_count
        position = position.play(analysis.move)
        if name == "connect4":
            state.apply_action(analysis.move)
        else:
            state.apply_action(
                state.string_to_action(f"{'BW'[state.current_player()]} {game.moves[analysis.move].lower()}")
            )
    return counts[0] / seconds[0], counts[1] / seconds[1]


def plain_rows(config: Config) -> Iterator[list[Any]]:
    for name in THEIRS:
        for simulations in config.simulations:
            ours, theirs = np.array([rates(name, simulations, config.moves, seed) for seed in range(config.repeats)]).T
            ratios = spread((ours / theirs).tolist(), ".1f")
            yield [name, f"{simulations:,}", f"{np.median(ours):,.0f}", f"{np.median(theirs):,.0f}", ratios]


def self_play_row(iterations: int) -> list[str]:
    learner = AlphaZero("connect4", threads=1, iterations=iterations + 1)
    (memory,), (player,) = learner.memories, learner.players
    totals = dict.fromkeys(("all", "network", "simulations", "evaluations"), 0.0)
    network, step, play = memory.of_planes, player.search.step, learner.play

    def timed(name: str, function: Any, argument: Any) -> Any:
        totals[name] -= time.process_time()
        result = function(argument)
        totals[name] += time.process_time()
        return result

    def counted_network(planes: np.ndarray) -> Any:
        totals["evaluations"] += len(planes)
        return timed("network", network, planes)

    def counted_step() -> None:
        before = player.search.visits.sum()
        step()
        totals["simulations"] += player.search.visits.sum() - before

    with learner.hardware.active():
        learner.step(0)  # loads the kernels
        memory.of_planes = counted_network
        vars(player.search)["step"], vars(learner)["play"] = counted_step, lambda rng: timed("all", play, rng)
        for _ in range(iterations):
            learner.step(0)
    rest, inside = (
        1e6 * part / totals["simulations"] for part in (totals["all"] - totals["network"], totals["network"])
    )
    return [f"{totals['simulations']:,.0f}", f"{totals['evaluations']:,.0f}", f"{inside:.2f}", f"{rest:.2f}"]


def main(config: Config) -> None:
    keep_to_one_core()
    print_table(["game", "simulations a move", "ours a second", "OpenSpiel's", "ratio"], plain_rows(config))
    print()
    header = ["simulations", "sent to the network", "network, microseconds a simulation", "all else"]
    print_table(header, [self_play_row(config.iterations)])


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
