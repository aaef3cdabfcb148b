"""How far each method of imitation gets from a random policy to its teacher, and which routes it takes on Detour-v0."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agents import evaluate, record
from agents.core.catalogue import IMITATION
from agents.imitate import imitator
from agents.imitation.recorder import Recorder
from agents.ppo import PPO
from benchmarks.common import print_table
from envs import detour
from runkit import cli
from runkit.episodes import Recording
from runkit.figures import BLUE, GREY, ORANGE, picture

DETOUR, EPISODES = "Detour-v0", 200
JITTERS = 0, 0.05  # where starts vary, a policy can learn by heart which side went with which start
FATES = "left", "right", "crashed", "lost"

Routes = list[tuple[str, np.ndarray]]  # what became of each episode, and its path


@dataclass(frozen=True)
class Config:
    envs: tuple[str, ...] = ("CartPole-v1", "Pendulum-v1", DETOUR)
    methods: tuple[str, ...] = tuple(IMITATION)
    seeds: tuple[int, ...] = (0, 1, 2)  # Each has its own teacher, demonstrations and imitators.
    demonstrations: int = 20
    threads: int = 1
    device: str = "cpu"
    out: str | None = None  # A new folder in which to keep the runs, the recordings and two-routes.png.


def trained(config: Config, demos: Path, method: str, seed: int) -> tuple[Path, str]:
    """A run with the default settings, and the wall and processor seconds that it took, evaluations included."""
    folder, wall, processor = demos.with_name(method), time.perf_counter(), time.process_time()
    settings: dict[str, Any] = {"seed": seed, "threads": config.threads, "device": config.device}
    with closing(imitator(demos, method=method, out=folder, **settings)) as agent:
        agent.learn()
    return folder, f"{time.perf_counter() - wall:.1f}, {time.process_time() - processor:.1f}"


def score(run: Path) -> float:
    return evaluate.score(evaluate.Config(run=str(run), episodes=EPISODES, native=True))["eval_mean"]


def progress_rows(config: Config, env: str, seed: int, folder: Path) -> list[list[Any]]:
    with closing(PPO(env, seed=seed, out=folder / "teacher", threads=config.threads)) as agent:
        agent.learn()
    demos, teacher = folder / "demos", score(folder / "teacher")
    record.record(record.Config(run=str(folder / "teacher"), out=str(demos), episodes=config.demonstrations, seed=seed))
    aimless = record.record(record.Config(run="random", env=env, out=str(folder / "random"), episodes=EPISODES))
    floor, rows = aimless.returns().mean(), []
    for method in config.methods:
        run, seconds = trained(config, demos, method, seed)
        student = score(run)
        returns = [f"{value:.1f}" for value in (floor, teacher, student)]
        rows.append([env, seed, IMITATION[method], *returns, f"{(student - floor) / (teacher - floor):.1%}", seconds])
    return rows


def demonstrate(out: Path, episodes: int, seed: int, jitter: float) -> Recording:
    """To the left and the right by turns."""
    with Recorder(out, DETOUR, {"jitter": jitter}) as recorder, recorder.task.single() as env:
        env.reset(seed=seed)
        for episode in range(episodes):
            observations, actions, rewards, ended = [env.reset()[0]], [], [], False
            while not ended:
                actions.append(detour.teacher(observations[-1], 1 if episode % 2 else -1))
                observation, reward, ended, _, _ = env.step(actions[-1])
                observations.append(observation)
                rewards.append(reward)
            recorder.add(observations, actions, rewards, terminated=True)
    return Recording(out)


def routes(recording: Recording) -> Routes:
    found = []
    paths = np.split(recording["observation0"], recording.starts[1:])
    for path, last, total in zip(paths, recording["final0"], recording.returns(), strict=True):
        side = "left" if path[np.abs(path[:, 1]).argmin(), 0] < 0 else "right"
        found.append((side if total > 0 else "crashed" if total < 0 else "lost", np.vstack([path, last])))
    return found


def route_rows(config: Config, seed: int, folder: Path) -> Iterator[list[Any]]:
    pictured = {}
    for jitter in JITTERS:
        demos = folder / str(jitter) / "demos"
        panels = {"Demonstrations": routes(demonstrate(demos, config.demonstrations, seed, jitter))}
        for method in config.methods:
            run, seconds = trained(config, demos, method, seed)
            for acting in ("greedy", "sampled"):
                played = record.Config(
                    run=str(run), out=f"{run}-{acting}", episodes=EPISODES, stochastic=acting == "sampled"
                )
                found = routes(record.record(played))
                panels |= {} if method == "gail" else {f"{IMITATION[method]}, {acting}": found}
                counts = Counter(fate for fate, _ in found)
                yield [seed, jitter, IMITATION[method], acting, *(counts[fate] for fate in FATES), seconds]
        pictured["varied starts" if jitter else "one start"] = panels
    draw(folder / "two-routes.png", pictured)


def draw(path: Path, rows: dict[str, dict[str, Routes]]) -> None:
    from matplotlib.patches import Circle

    columns = max(map(len, rows.values()))
    with picture(path, (2.3 * columns, 2.7 * len(rows))) as figure:
        for line, (name, panels) in zip(figure.subplots(len(rows), columns, squeeze=False), rows.items(), strict=True):
            line[0].set_ylabel(name)
            for axes, (title, found) in zip(line, panels.items(), strict=True):
                axes.add_patch(Circle((0, 0), detour.ROCK, color=GREY))
                axes.add_patch(Circle((0, detour.GOAL_Y), detour.GOAL, color="#9fdcb8"))
                for fate, points in found:
                    axes.plot(*points.T, color=BLUE if fate in FATES[:2] else ORANGE, lw=0.8, alpha=0.4)
                counts = Counter(fate for fate, _ in found)
                axes.set_xlabel(", ".join(f"{counts[fate]} {fate}" for fate in FATES if counts[fate]), fontsize=8)
                axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect=1, xticks=[], yticks=[])
                axes.set_title(title, fontsize=10)


def main(config: Config) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, seconds = Path(config.out or scratch), "wall, CPU seconds"
        cases = [(env, seed) for env in config.envs if env != DETOUR for seed in config.seeds]
        rows = (row for env, seed in cases for row in progress_rows(config, env, seed, root / env / str(seed)))
        print_table(["task", "seed", "method", "random", "teacher", "imitator", "of the way", seconds], rows)
        if DETOUR in config.envs:
            print()
            rows = (row for seed in config.seeds for row in route_rows(config, seed, root / DETOUR / str(seed)))
            print_table(["seed", "jitter", "method", "actions", *FATES, seconds], rows)


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
