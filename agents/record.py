"""Save a policy's episodes as a data set: demonstrations to imitate, or images to learn an encoder from."""

import math
import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import tyro
from msgspec import Meta
from numpy import ndarray

from agents.core.evaluation import Act, episode_cap
from agents.core.inputs import Inputs, inputs_of
from agents.imitation.recorder import header_of, names
from agents.viewer.opening import RunFlags, open_run
from envs.adapter import GymBatch
from envs.batch import BatchEnv
from envs.pixels import Filmed
from envs.preprocessing import PixelSize, Preprocessing, StackSize
from envs.spaces import WIDEST_RANGE, ActionLayout, Obs
from envs.task import Task
from runkit import cli, signals
from runkit.episodes import Recording, Writer, check_free
from runkit.errors import UserError
from runkit.progress import progress
from runkit.seeds import derive_seed
from runkit.settings import Count, build

RANDOM, USUAL_EPISODES = "random", 20
BUFFER_BYTES = 2**28  # of episodes that are played side by side, and wait for their turn to be written
NATIVE_ENVS, LONGEST_PIECE = 256, 50_000


@dataclass(frozen=True, kw_only=True)
class Config(RunFlags):
    # A run folder, or random.
    run: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="RUN|random")] = field()
    out: str  # A new folder for the recording.
    env: str | None = None  # An id, module:Id or module:EnvClass. Default: the run's.
    episodes: Count | None = None  # How many to record. Default: 20.
    steps: Count | None = None  # Record exactly this many steps instead. The last episode may be cut short.
    max_steps: Count | None = None  # Cut episodes here. Default: the task's limit, or 10,000.
    pixels: bool = False  # Record the environment's rendering, even if the run itself looks at something else.
    pixel_size: PixelSize | None = None  # The side of that image. Default: the run's, or 64.
    frame_stack: StackSize | None = None  # Frames that an imitator sees at once. Each is stored once, whatever this is.
    atari: bool | None = None  # Standard Atari preprocessing. Default: the run's, or on for an ALE game.
    native: bool = True  # Use the task's compiled twin where it has one.
    workers: Annotated[int, Meta(ge=0, le=1024)] = 0  # Processes that play side by side, if the environment is slow.


class Piece(NamedTuple):
    """Consecutive steps of one episode."""

    steps: dict[str, ndarray]
    after: list[ndarray]  # the observation that follows them
    ended: bool
    terminated: bool


def random_player(layout: ActionLayout, parts: int, rng: np.random.Generator) -> Act:
    """Uniform over the legal actions. A real with no bounds is drawn from a standard normal."""
    low, high = layout.low.astype(np.float64), layout.high.astype(np.float64)
    bounded, edges = low > high - WIDEST_RANGE, np.cumsum((0, *layout.sizes))
    start, span = np.where(bounded, low, np.clip(0, low, high)), np.where(bounded, high - low, 0)

    def act(inputs: Inputs, fresh: bool) -> ndarray:
        shape = len(inputs[0]), layout.width
        if not layout.sizes:
            return (start + np.where(bounded, span * rng.random(shape), rng.standard_normal(shape))).astype(np.float32)
        draws = rng.random((shape[0], edges[-1])) + (inputs[parts] if len(inputs) > parts else 0)
        return np.stack([draws[:, edges[i] : edges[i + 1]].argmax(1) for i in range(layout.width)], 1)

    return act


class Stage:
    """The environments that are played, and what of their observations is recorded."""

    def __init__(self, config: Config) -> None:
        asked = {name: getattr(config, name) for name in asdict(Preprocessing())}
        asked = {
            name: value for name, value in (asked | {"pixels": config.pixels or None}).items() if value is not None
        }
        rng = np.random.default_rng(derive_seed(config.seed, "record actions"))
        if config.run == RANDOM:
            if config.env is None:
                raise UserError("Name an environment, as in --env CartPole-v1. `python -m envs` lists them.")
            chosen = build(Preprocessing, asked)
            self.played = self.task = Task(config.env, config.env_kwargs, native=config.native, preprocessing=chosen)
            self.act = random_player(self.task.actions, len(self.task.observations.parts), rng)
        else:
            _, policy, self.played = open_run(config, config.native)
            self.task, self.act = _seen_as(self.played, asked), policy.player(rng=rng if config.stochastic else None)
        self.filmed = _single(self.task) != _single(self.played)
        cap = episode_cap(self.played, config.max_steps)
        self.cap = min(cap, config.steps or cap)
        row_bytes = 64 + 4 * self.task.actions.width + sum(self.task.actions.sizes)
        self.room = max(BUFFER_BYTES // (row_bytes + sum(part.nbytes for part in self.task.frames.zeros(1))), 1)
        self.envs = self._batch(config)

    def _batch(self, config: Config) -> BatchEnv:
        played = self.played
        if self.filmed:
            env = Filmed(played.single("rgb_array"), self.task.preprocessing.pixel_size, played.name)
            return GymBatch([env], played.name)
        wanted = 1 if self.cap > LONGEST_PIECE else NATIVE_ENVS if played.native else config.workers
        count = max(min(wanted, self.room // self.cap, config.episodes or config.steps or USUAL_EPISODES), 1)
        return played.batch(count, min(config.workers, count))

    def frames(self, obs: Obs) -> Obs:
        if self.filmed:
            return obs[-1:]
        if self.played.preprocessing.frame_stack == 1:
            return obs
        return tuple(obs[i][:, -1] for i in self.played.frames.places_in(self.played.observations))

    def pieces(self, seed: int) -> Iterator[Piece]:
        """One episode from each environment. Taking the first to finish would favour short episodes.

        Episodes that are played side by side fit in the buffers. A single one may fill them many times.
        """
        envs, length, parts = self.envs, min(self.cap, self.room, LONGEST_PIECE), len(self.played.observations.parts)
        step, columns = envs.reset(seed), names("observation", self.task.frames)
        playing, terminated = np.ones(envs.num_envs, bool), np.zeros(envs.num_envs, bool)
        after = self.task.frames.zeros(envs.num_envs)
        for start in range(0, self.cap, length):
            rows: list[dict[str, ndarray]] = []
            counts = np.zeros(envs.num_envs, int)
            for t in range(start, min(start + length, self.cap)):
                signals.give_way()
                row = {name: part.copy() for name, part in zip(columns, self.frames(step.obs), strict=True)}
                row |= {} if step.mask is None else {"mask": step.mask.copy()}
                actions = self.act(inputs_of(step._replace(obs=step.obs[:parts])), t == 0)
                step = envs.step(actions)
                rows.append(row | {"action": envs.actions.to_env(actions), "reward": step.reward.copy()})
                counts += playing
                if np.count_nonzero(ending := playing & (step.terminated | step.truncated)):
                    for kept, part in zip(after, self.frames(step.final_obs), strict=True):
                        kept[ending] = part[ending]
                    terminated |= ending & step.terminated
                    playing &= ~ending
                    if not playing.any():
                        break
            for kept, part in zip(after, self.frames(step.obs), strict=True):
                kept[playing] = part[playing]
            table = {name: np.stack([row.pop(name) for row in rows], 1) for name in list(rows[0])}
            over = t + 1 == self.cap or not playing.any()
            for i, count in enumerate(counts):
                steps = {name: column[i, :count] for name, column in table.items()}
                yield Piece(steps, [part[i] for part in after], over, terminated[i])
            if over:
                return


def _single(task: Task) -> Preprocessing:
    return replace(task.preprocessing, frame_stack=1)


def _seen_as(played: Task, asked: dict[str, Any]) -> Task:
    """The run's task, as the recording is to show it."""
    if (chosen := replace(played.preprocessing, **asked)) == played.preprocessing:
        return played
    if chosen.atari != played.preprocessing.atari:
        raise UserError("--atari changes the game that is played, so it must be as the run had it.")
    if played.preprocessing.pixels and chosen.pixel_size != played.preprocessing.pixel_size:
        raise UserError(f"The run sees images of side {played.preprocessing.pixel_size}. Leave out --pixel-size.")
    return Task(played.source, played.kwargs, native=played.native, preprocessing=chosen)


def record(config: Config, verbose: bool = False) -> Recording:
    if config.episodes and config.steps:
        raise UserError("Give --episodes or --steps, not both.")
    check_free(Path(config.out).expanduser())
    stage, unit = Stage(config), "steps" if config.steps else "episodes"
    total, columns = config.steps or config.episodes or USUAL_EPISODES, names("observation", stage.task.frames)
    with (
        closing(stage.envs),
        signals.deferred(),
        closing(Writer(config.out, header_of(stage.task, masked=stage.envs.reset(0).mask is not None))) as writer,
        progress(0, total, unit, verbose) as report,
        suppress(signals.Abandoned),
    ):
        rounds = (stage.pieces(derive_seed(config.seed, "record episodes", i)) for i in range(total))
        left = config.steps or math.inf
        for steps, after, ended, terminated in (piece for pieces in rounds for piece in pieces):
            if len(steps["action"]) > left:
                after, terminated = [steps[name][int(left)] for name in columns], False
                steps = {name: column[: int(left)] for name, column in steps.items()}
            writer.extend(steps)
            left -= len(steps["action"])
            if ended or not left:
                writer.end(dict(zip(names("final", stage.task.frames), after, strict=True)), terminated)
                report(getattr(writer, unit), "", False)
            if getattr(writer, unit) == total:
                break
    return Recording(config.out)


def main() -> None:
    config = cli.parse(Config, __doc__)
    out = shlex.quote(config.out)
    try:
        recording = record(config, verbose=True)
    except KeyboardInterrupt, SystemExit:
        with suppress(UserError):
            print(f"{len(Recording(config.out).lengths):,} whole episodes are in {out}.")
        raise
    returns, size = recording.returns(), sum(path.stat().st_size for path in recording.folder.iterdir())
    episodes = f"{len(returns):,} episode{'s' * (len(returns) > 1)}"
    print(f"Recorded {episodes} ({recording.steps:,} steps, {size / 1e6:,.2f} MB) in {out}")
    cut = np.count_nonzero(~recording.terminated)
    print(f"Return: {returns.mean():.5g} +/- {returns.std():.3g}." + f" Cut by a step limit: {cut:,}." * bool(cut))
    uses = ["agents.imitate --demos"] if config.run != RANDOM else []
    uses += ["generative.vae --data"] if recording.header.task["pixels"] or recording.header.task["atari"] else []
    if uses:
        print("Try next:", *(f"  python -m {use} {out}" for use in uses), sep="\n")


if __name__ == "__main__":
    cli.run(main)
