"""Learn a board game as AlphaGo did: from records, then by self-play, and play by search.

1. A policy network and a fast playout policy learn to predict the moves in game records.
2. A copy of the network improves by REINFORCE, in games against its earlier selves.
3. A value network learns who wins when that copy plays itself.
4. A search takes its priors from the first network, and mixes the values with playouts (Silver et al., 2016).
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from torch import Tensor

from agents.games.command import main
from agents.games.examples import Columns, Examples, joined
from agents.games.learner import BatchSize, GameConfig, GameLearner
from agents.games.library import Library
from agents.games.model import FULL, PARTS, Model
from agents.games.network import cross_entropy
from agents.games.playout_policy import PlayoutPolicy
from agents.games.policy_games import Pool, policy_games
from agents.games.stage_reports import STAGES, TITLES, stage_report
from agents.games.stages import Stages
from agents.games.teachers import Staff
from agents.games.yardstick import Standing
from agents.search.search import Evaluator
from runkit.descent import minibatches
from runkit.errors import UserError
from runkit.hardware import using_threads
from runkit.settings import Count, Fraction, NonNegative, Positive
from runkit.storage import State
from runkit.threads import side_by_side

Share = Annotated[float, Meta(gt=0, le=1000)]
STEPS_PER_ITERATION = 32
BASELINE_WEIGHT = 0.05  # of its loss. More would disturb the policy, whose network it shares
VALUE_CAPACITY, VALUE_REUSE = 200_000, 2  # positions, and how often each is learned from


@dataclass(frozen=True, kw_only=True)
class AlphaGoConfig(GameConfig):
    records: str | None = None  # An SGF file, or a folder of them, to learn from.
    teacher: str = "search"  # With no --records, who makes some: search, gnugo, gnugo:LEVEL or 'gtp:COMMAND'.
    teacher_simulations: Annotated[int, Meta(ge=1, le=1_000_000)] = 1000  # A move, if it is plain search.
    shares: tuple[Share, Share, Share, Share] = (2, 1, 3, 4)  # Of the budget: records, imitation, REINFORCE, value.
    epochs: Count = 16  # Imitation ends early after so many passes over the records, each turned afresh.
    reinforce_lr: Positive = 3e-4  # REINFORCE's learning rate.
    reinforce_batch_size: BatchSize = 1024  # And its batch, which is larger since its gradient is noisy.
    entropy_weight: NonNegative = 0.02  # Keeps REINFORCE's policy from settling on one line too soon.
    positions_per_game: Count = 8  # On average, for the value network. With more it learns games by heart.
    playout_share: Fraction = 0.5  # Lambda: a leaf's value is (1 - lambda) v + lambda z, with z from a playout.


def reinforce_objective(log_prob: Tensor, z: Tensor, baseline: Tensor) -> Tensor:
    """(z - b) log p(a | s): each move of a game that went better than expected becomes likelier."""
    return ((z - baseline.detach()) * log_prob).mean()


class AlphaGo(GameLearner[AlphaGoConfig]):
    name = "alphago"
    config_class = AlphaGoConfig
    saved = (
        "stages",
        "library",
        "playouts",
        "pool",
        "outcomes",
        "supervised_descent",
        "reinforced_descent",
        "value_descent",
    )

    def build(self) -> None:
        config, game = self.config, self.game
        self.supervised, self.supervised_descent = self.new_network("supervised")
        self.reinforced, self.reinforced_descent = self.new_network("reinforced")
        self.reinforced.eval()  # its normalisations stand still, so that the policy that learns is the one that played
        self.value, self.value_descent = self.new_network("value")
        self.playouts = PlayoutPolicy(game)
        networks = {"supervised": self.supervised, "reinforced": self.reinforced, "value": self.value}
        self.model = Model(game.name, game.komi, networks, self.playouts.weights, config.playout_share)

        self.captured_imitate = self.captured(self.imitation_update, "planes", "legal", "policy")
        self.captured_reinforce = self.captured(
            self.reinforce_update, "planes", "legal", "policy", "value", size=config.reinforce_batch_size
        )
        self.captured_regress = self.captured(self.value_update, "planes", "value")
        self.opener, self.ours, self.theirs = (self.inference(self.supervised) for _ in range(3))

        self.stages = Stages(dict(zip(STAGES, config.shares, strict=True)))
        self.library, self.outcomes = Library(game), Examples(game, VALUE_CAPACITY)
        self.pool = Pool(self.new_network("opponent")[0])
        self.staff = Staff(game, config.teacher, config.teacher_simulations, self.hardware.threads)

    def prepare(self, given: dict[str, Any]) -> None:
        if self.stages.current != "records":
            return
        if self.config.records is None:
            self.staff.hire(named_by_user=not self.config.resume or "teacher" in given)
        elif self.config.teacher != "search":
            raise UserError("Give --records or --teacher, not both.")
        else:
            self.stages.finish(self.library.read(self.config.records), self.usage())

    def iterate(self, rng: np.random.Generator) -> None:
        stages = self.stages
        if stages.done:  # the budget has grown
            stages.go_back("reinforced", self.usage())
        stage, progress = stages.current, stages.progress(self.usage(), self.budget, self.unit)
        work = dict(zip(STAGES, (self.record, self.imitate, self.reinforce, self.regress), strict=True))
        work[stage](rng, progress)
        if stages.progress(self.usage(), self.budget, self.unit) >= 1 or (stage == "supervised" and self.passes() >= 1):
            self.hand_over(stage, rng)
            stages.finish(stage_report(self, stage, rng), self.usage())
            if stage == "supervised":
                self.library = Library(self.game)  # nothing else needs the records, which may be large
            if self.verbose:
                print(f"{TITLES[stage]}: {stages.reports[stage]}", flush=True)

    def hand_over(self, stage: str, rng: np.random.Generator) -> None:
        """Each network starts from the one before it."""
        if stage == "records":
            self.staff.dismiss()
        elif stage == "supervised":
            self.playouts.fit(self.library.patterns, rng)
            self.reinforced.restore(self.supervised.weights())
        elif stage == "reinforced" and not len(self.outcomes):
            self.value.restore(self.reinforced.weights())

    def record(self, rng: np.random.Generator, progress: float) -> None:
        for states, moves in self.staff.teach(rng, timed=self.config.iterations is None):
            self.library.add(states, moves)
            self.steps += len(moves)
        self.figures = {"train/games": self.library.games}

    def imitate(self, rng: np.random.Generator, progress: float) -> None:
        config, losses = self.config, []
        lr = self.scheduled_lr(max(progress, self.passes()), self.supervised_descent)
        for _ in range(STEPS_PER_ITERATION):
            batch = self.library.moves.sample(config.batch_size, rng)
            losses.append(float(self.captured_imitate(lr, batch["planes"], batch["legal"], batch["policy"])[0]))
        self.supervised_descent.check_finite(self.steps)
        self.steps += STEPS_PER_ITERATION * config.batch_size
        self.figures = {"train/policy_loss": float(np.mean(losses))}

    def passes(self) -> float:
        """The share of --epochs that imitation has made."""
        if not len(self.library.moves):
            raise UserError("The teacher made no moves to learn from.")
        seen = float(self.supervised_descent.moments.updates) * self.config.batch_size
        return seen / (self.config.epochs * len(self.library.moves))

    def imitation_update(self, lr: Tensor, planes: Tensor, legal: Tensor, move: Tensor) -> tuple[Tensor]:
        loss = cross_entropy(self.supervised(planes)[0], legal, move).mean()
        self.supervised_descent.step(loss, lr)
        return (loss.detach(),)

    def reinforce(self, rng: np.random.Generator, progress: float) -> None:
        self.theirs.update(self.pool.opponent_for(self.reinforced, rng))
        turns, result = self.play(self.theirs, rng)
        examples = Examples(self.game, len(turns["value"]) + 1)
        examples.add(turns)
        lr = self.config.reinforce_lr * min(1.0, 1.5 * (1.01 - progress))
        for rows in minibatches(np.arange(len(examples)), self.config.reinforce_batch_size, 1, rng):
            batch = examples.unpacked(rows)  # not turned: on a turned board it might not have made that move
            (entropy,) = self.captured_reinforce(lr, batch["planes"], batch["legal"], batch["policy"], batch["value"])
            self.figures = {"train/result_against_pool": result, "train/entropy": float(entropy)}
        self.reinforced_descent.check_finite(self.steps)
        self.steps += len(examples)

    def reinforce_update(self, lr: Tensor, planes: Tensor, legal: Tensor, move: Tensor, z: Tensor) -> tuple[Tensor]:
        logits, baseline = self.reinforced(planes)
        entropy = cross_entropy(logits, legal, logits.masked_fill(~legal, -1e9).softmax(-1)).mean()
        gain = reinforce_objective(-cross_entropy(logits, legal, move), z, baseline)
        loss = BASELINE_WEIGHT * (z - baseline).square().mean() - gain - self.config.entropy_weight * entropy
        self.reinforced_descent.step(loss, lr)
        return (entropy.detach(),)

    def regress(self, rng: np.random.Generator, progress: float) -> None:
        config, losses = self.config, []
        turns, _ = self.play(self.ours, rng)
        rows = rng.permutation(len(turns["value"]))[: config.positions_per_game * config.parallel_games * self.workers]
        self.outcomes.add({name: turns[name][rows] for name in ("planes", "value")})
        lr = self.scheduled_lr(progress, self.value_descent) / 2
        for _ in range(math.ceil(VALUE_REUSE * len(rows) / config.batch_size)):
            batch = self.outcomes.sample(config.batch_size, rng)
            losses.append(float(self.captured_regress(lr, batch["planes"], batch["value"])[0]))
        self.value_descent.check_finite(self.steps)
        self.steps += len(rows)
        self.figures = {"train/value_loss": float(np.mean(losses))}

    def value_update(self, lr: Tensor, planes: Tensor, z: Tensor) -> tuple[Tensor]:
        loss = (z - self.value(planes)[1]).square().mean()
        self.value_descent.step(loss, lr)
        return (loss.detach(),)

    def play(self, opponent: Evaluator, rng: np.random.Generator) -> tuple[Columns, float]:
        """Games on every thread: the turns of the reinforced policy, which is `self.ours`, and its mean result."""
        self.opener.update(self.supervised)
        self.ours.update(self.reinforced)
        play = partial(policy_games, self.game, self.opener, self.ours, opponent, self.config.parallel_games)
        with using_threads(1):
            turns, results = zip(*side_by_side(play, rng.spawn(self.workers)), strict=True)
        return joined(list(turns)), float(np.mean(results))

    def spent(self) -> float:
        """However small the budget, every stage gets its turn."""
        return super().spent() if self.stages.done else min(super().spent(), self.budget - 0.01)

    def score(self, snapshot: State, seed: int, final: bool) -> Standing:
        """Of the part that is being trained, and at last of every part."""
        if not final:
            return self.standing(snapshot, self.stages.current.replace("records", "supervised"), seed)
        parts = {part: self.standing(snapshot, part, seed) for part in PARTS}
        records = {part: standing.record for part, standing in parts.items()}
        return replace(parts[FULL], more={"stages": self.stages.reports, "parts": records})

    def greeting(self) -> str:
        return "\n".join(f"{TITLES[stage]}: {report}" for stage, report in self.stages.reports.items())

    def remark(self) -> str:
        figures = (
            f"{name.removeprefix('train/').replace('_', ' ')} {value:,.4g}" for name, value in self.figures.items()
        )
        return "  ".join([TITLES[self.stages.current], *figures])

    def close(self) -> None:
        self.staff.dismiss()


if __name__ == "__main__":
    main(AlphaGo)
