"""One side's run on one seed. Both sides go through one loop and one evaluator, so they are timed and scored alike."""

import functools
import time
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from agents.core.catalogue import agent_class
from agents.core.evaluation import evaluate
from agents.study.matchup import SIDES, Matchup, Side
from envs.task import Task
from runkit.errors import UserError
from runkit.logs import Row
from runkit.loop import EVAL_SCORE, Learner, Plan, Trainer
from runkit.runs import versions
from runkit.seeds import derive_seed

LIBRARIES = ("stable_baselines3", "sb3_contrib")  # whose versions are recorded, beside those of any run
WIDEST_EVALUATION = 25  # episodes played side by side


class Curve(NamedTuple):
    """An entry for each evaluation. The first is of the untrained policy.

    That one is luck (some first weights balance CartPole's pole), so it is drawn but counts in no measure.
    """

    steps: np.ndarray
    seconds: np.ndarray  # of training
    returns: np.ndarray

    def to_reach(self, threshold: float) -> tuple[float, float]:
        """The steps and seconds at the first evaluation that scored `threshold`; infinite if none did."""
        reached = np.flatnonzero((self.returns >= threshold) & (self.steps > 0))
        return (float(self.steps[reached[0]]), float(self.seconds[reached[0]])) if len(reached) else (np.inf, np.inf)

    def area(self, budget: int) -> float:
        """The area under the curve by steps, over the budget: the mean return during training."""
        from agents.study.stats import mean_height

        return mean_height(self.steps[1:], self.returns[1:], budget)


@dataclass(frozen=True)
class Trial:
    side: Side
    seed: int
    setup_seconds: float  # to build the agent and its environments, which is when ours compiles
    untrained: float  # the mean return before the first step
    history: list[Row]
    summary: dict[str, Any]  # as in a run's summary.json, with "exact_return" where the optimum is the baseline
    versions: dict[str, str] = field(default_factory=lambda: versions(*LIBRARIES))

    @property
    def final_return(self) -> float:
        return self.summary.get("exact_return", self.summary["eval_mean"])

    @property
    def curve(self) -> Curve:
        rows = [(row["steps"], row["time/train_seconds"], row[EVAL_SCORE]) for row in self.history if EVAL_SCORE in row]
        return Curve(*np.array([(0, 0, self.untrained), *rows], float).T)


def run_trial(
    matchup: Matchup, side: Side, seed: int, stop_at: float | None = None, folder: Path | None = None
) -> Trial:
    """Train on one thread, to the budget or until an evaluation reaches `stop_at`. `folder` gets our side's run."""
    from runkit.hardware import using_threads

    if side not in matchup.sides:
        raise UserError(f"{matchup.title} has no {SIDES.get(side, side)} side. {matchup.stand_in or ''}".strip())
    task = Task(matchup.env, matchup.env_kwargs, native=False, preprocessing=matchup.preprocessing)
    makers = [task.single] * min(matchup.eval_episodes, WIDEST_EVALUATION)
    with using_threads(1), closing(SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)) as exam:
        if side == "palaestra":
            return _ours(matchup, exam, seed, stop_at, folder)
        return _baseline(matchup, task, exam, seed, stop_at)


def _ours(matchup: Matchup, exam: SyncVectorEnv, seed: int, stop_at: float | None, folder: Path | None) -> Trial:
    settings = matchup.our_settings | {"stop_at": stop_at}
    settings |= asdict(matchup.preprocessing)  # spelt out, since terms that say nothing mean none
    # As a Task, it is not preprocessed again. With no side to be scored alike, a table is scored exactly.
    settings["eval_env"] = Task(exam) if matchup.sb3 else None
    make = functools.partial(agent_class(matchup.algo), matchup.env, seed=seed, out=folder, **settings)
    started = time.perf_counter()
    with closing(make()) as agent:
        setup, untrained = time.perf_counter() - started, _untrained(agent, seed)
        summary = dict(agent.learn().summary)
        if not matchup.sb3:
            from agents.tabular.exact import exact_return

            summary["exact_return"] = exact_return(agent.task, agent.best)
    return Trial("palaestra", seed, setup, untrained, agent.trainer.history, summary)


def _baseline(matchup: Matchup, task: Task, exam: SyncVectorEnv, seed: int, stop_at: float | None) -> Trial:
    import torch._dynamo  # noqa: F401 (SB3's optimiser would import it while we time the set-up)

    from agents.study.baselines import Baseline, build_model

    envs, episodes, cap = Task(exam).batch(exam.num_envs), matchup.eval_episodes, matchup.eval_max_steps
    steps, started = matchup.sb3_steps, time.perf_counter()
    model: Any = build_model(task, matchup.sb3, seed, matchup.algo)
    with closing(model.env):
        learner = Baseline(model, task, steps, lambda act, seed: evaluate(act, envs, episodes, seed, cap))
        setup, untrained = time.perf_counter() - started, _untrained(learner, seed)
        trainer = Trainer(learner)
        trainer.run(Plan(matchup.title, seed, steps, matchup.sb3_eval_every, 0, stop_at), None, verbose=False)
    return Trial("sb3", seed, setup, untrained, trainer.history, trainer.summary)


def _untrained(learner: Learner, seed: int) -> float:
    return learner.score(learner.snapshot(), derive_seed(seed, "evaluation"), final=False).mean
