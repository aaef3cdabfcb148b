"""Mock engines and tiny runs."""

import shlex
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from envs.games.catalogue import make_game
from runkit import runs
from runkit.storage import write_state


def mock(log, *answers):
    return shlex.join([sys.executable, str(Path(__file__).with_name("mock_engine.py")), str(log), *answers])


def pids(log):
    return [int(line[4:]) for line in log.read_text().splitlines() if line.startswith("pid ")] if log.exists() else []


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def all_ended(log):
    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return bool(pids(log)) and eventually(lambda: all(map(ended, pids(log))), 10)


def tiny_run(folder, name, komi=None, alphago=False):
    from agents.games.model import Model
    from agents.games.network import BoardNetwork
    from agents.search.playouts import pattern_count
    from runkit.hardware import seeded

    game, parts = make_game(name, komi), ("supervised", "reinforced", "value") if alphago else ("both",)
    with seeded(0):
        networks = {part: BoardNetwork.for_game(game, 8, 1) for part in parts}
    weights = np.zeros(pattern_count(game), np.float32) if alphago else None
    folder.mkdir(parents=True)
    runs.write_config(folder, "alphago" if alphago else "alphazero", {})
    write_state(folder / runs.POLICY, Model(name, game.komi, networks, weights, 0.5 * alphago).snapshot())
    return str(folder)
