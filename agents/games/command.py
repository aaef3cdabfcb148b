"""AlphaGo or AlphaZero as a command."""

import shlex
import sys
from typing import NoReturn

from agents.core.catalogue import title_of
from agents.games.learner import GameLearner
from agents.games.model import FULL, PARTS
from agents.games.yardstick import OUR_SIMULATIONS, THEIR_SIMULATIONS
from envs.games.catalogue import GAMES
from runkit import cli, runs

PRECEDENCE = "The game's preset overrides the defaults, --config that, and flags all."


def main(learner_class: type[GameLearner]) -> NoReturn:
    cli.run(lambda: _train(learner_class))


def _train(learner_class: type[GameLearner]) -> None:
    summary = (sys.modules[learner_class.__module__].__doc__ or "").partition("\n")[0]
    flags = cli.given_flags(learner_class.config_class, f"{summary} {PRECEDENCE}")
    learner = learner_class(**flags)
    config, game = learner.config, learner.game
    learner.folder = learner.folder or runs.default_folder(learner.name, game.name, config.seed)
    folder = shlex.quote(str(learner.folder))
    budget = f"{config.iterations:,} iterations" if config.iterations else f"{config.minutes:g} minutes"
    resumed = f", resumed after {learner.seconds / 60:.1f} minutes" * (learner.iteration > 0)
    print(f"{title_of(learner.name)} on {game.name}: {budget}{resumed}")
    print(f"Seed {config.seed}, {learner.hardware}, writing to {folder}", flush=True)
    if learner.greeting():
        print(learner.greeting(), flush=True)
    source = flags.get("game", game.name)
    # A run imports and starts nothing that it names, so these must be given again.
    again = ["--game", source] if game.name not in GAMES else []
    again += ["--teacher", flags["teacher"]] if flags.get("teacher", "").lower().startswith("gtp") else []
    with learner.keeper.advising("agents", learner.folder, "positions", "".join(f" {shlex.quote(x)}" for x in again)):
        learner.learn(verbose=True)

    print(f"\nTrained for {learner.seconds / 60:.1f} minutes, on {learner.steps:,} positions.")
    print(f"Against plain search with {THEIR_SIMULATIONS} simulations a move, given {OUR_SIMULATIONS} of its own:")
    for part, record in learner.summary.get("parts", {FULL: learner.summary["eval_record"]}).items():
        print(f"  won {record['won']:3}, drew {record['drew']:3}, lost {record['lost']:3}: {PARTS[part]}")
    named = f"--game {shlex.quote(source)}"
    print(f"Run folder: {folder}\nTry next:\n  python -m agents.play {named} --run {folder}")
    print(f"  python -m agents.arena {folder} search {named}\n  python -m agents.watch {folder} {named}")
