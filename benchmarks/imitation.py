"""How far each method of imitation gets from a random policy to its teacher, and which routes it takes on Detour-v0."""

import tempfile
import time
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


def routes(recording: Recording) -> list[tuple[str, np.ndarray]]:
    """What became of each episode, and its path."""
    found = []
    paths = np.split(recording["observation0"], recording.starts[1:])
    for path, last, total in zip(paths, recording["final0"], recording.returns(), strict=True):
        side = "left" if path[np.abs(path[:, 1]).argmin(), 0] < 0 else "right"
        found.append((side if total > 0 else "crash" if total < 0 else "lost", np.vstack([path, last])))
    return found


def route_rows(config: Config, seed: int, folder: Path) -> list[list[Any]]:
    panels, rows = {"Demonstrations": routes(demonstrate(folder / "demos", config.demonstrations, seed))}, []
    for method in config.methods:
        run, seconds = trained(config, folder / "demos", method, seed)
        for acting in ("greedy", "sampled"):
            out = str(folder / f"{method}-{acting}")
            played = record.Config(run=str(run), out=out, episodes=EPISODES, stochastic=acting == "sampled")
            panels[f"{IMITATION[method]}, {acting}"] = found = routes(record.record(played))
            shares = (sum(fate == each for fate, _ in found) / EPISODES for each in ("left", "right", "crash", "lost"))
            rows.append([seed, IMITATION[method], acting, *(f"{share:.1%}" for share in shares), seconds])
    draw(folder / "two-routes.png", {title: found for title, found in panels.items() if "GAIL" not in title})
    return rows


def draw(path: Path, panels: dict[str, list[tuple[str, np.ndarray]]]) -> None:
    from matplotlib.patches import Circle

    with picture(path, (2.4 * len(panels), 3)) as figure:
        for axes, (title, found) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
            axes.add_patch(Circle((0, 0), detour.ROCK, color=GREY))
            axes.add_patch(Circle((0, detour.GOAL_Y), detour.GOAL, color="#9fdcb8"))
            for fate, points in found:
                axes.plot(*points.T, color=BLUE if fate in ("left", "right") else ORANGE, lw=0.8, alpha=0.4)
            fates = [fate for fate, _ in found]
            counts = ", ".join(f"{fates.count(fate)} {fate}" for fate in dict.fromkeys(sorted(fates)))
            axes.set(xlim=(-1, 1), ylim=(-1, 1), aspect=1, xticks=[], yticks=[], xlabel=counts)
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
            print_table(["seed", "method", "actions", "left", "right", "crash", "lost", seconds], rows)


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
