import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv

import agents
from agents import monte_carlo, q_learning, sarsa
from agents.monte_carlo import MonteCarlo
from agents.q_learning import QLearning
from agents.sarsa import SARSA
from agents.tabular.exact import exact_return
from agents.tabular.loop import Transition
from agents.tabular.policy import epsilon_greedy
from envs.compiled import streams
from runkit.errors import UserError
from runkit.loop import TRAIN_SCORE
from runkit.storage import read_state
from tests.agents.tabular.small_envs import Tabled, certain
from tests.toy_envs import Counter, OneLegal, OneState

each = pytest.mark.parametrize("learner", [MonteCarlo, SARSA, QLearning])
QUICK = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 20, "lr_schedule": "constant"}
ALL = np.ones(3, bool)


def step(state=0, action=0, reward=1.0, after=1, then=2, legal=ALL, terminated=False, truncated=False):
    return Transition(0, state, action, reward, after, then, legal, terminated, truncated)


@pytest.mark.parametrize(
    ("rule", "transition", "expected"),
    [
        (sarsa, step(), 2.35),  # 1 + (1 + 0.9 * 3 - 1) / 2
        (sarsa, step(truncated=True), 2.35),
        (sarsa, step(terminated=True, truncated=True), 1.0),
        (q_learning, step(), 5.5),  # 1 + (1 + 0.9 * 10 - 1) / 2
        (q_learning, step(legal=np.array([False, True, True])), 3.25),
        (q_learning, step(reward=5.0, terminated=True), 3.0),
    ],
)
def test_one_update_by_hand(rule, transition, expected):
    q = np.array([[1.0, 0, 0], [10, 5, 3]])
    rule.update(q, transition, 0.5, 0.9, ())
    assert q == pytest.approx(np.array([[expected, 0, 0], [10, 5, 3]]))


@pytest.mark.parametrize(("ending", "future"), [({"terminated": True}, 0), ({"truncated": True}, 8)])
def test_monte_carlo_learns_first_visits_at_the_end(ending, future):
    q = np.array([[0.0, 0, 0], [0, 0, 8]])
    memory = np.zeros((1, 9, 2), np.int32), np.zeros((1, 9)), np.zeros(1, np.int64), np.zeros(q.shape, np.int32)
    for transition in (step(0, 0, 1.0), step(1, 1, 2.0)):
        monte_carlo.update(q, transition, 1.0, 0.5, memory)
    assert q.sum() == 8
    monte_carlo.update(q, step(0, 0, 4.0, **ending), 1.0, 0.5, memory)
    assert (q[0, 0], q[1, 1]) == (1 + 2 / 2 + 4 / 4 + future / 8, 2 + 4 / 2 + future / 4)


@pytest.mark.parametrize(
    ("epsilon", "legal", "shares"),
    [(0.0, [1, 1, 1], [0.5, 0.5, 0]), (0.3, [1, 1, 1], [0.45, 0.45, 0.1]), (0.5, [0, 1, 1], [0, 0.75, 0.25])],
)
def test_ties_and_exploration(epsilon, legal, shares):
    rng, values, legal = streams(0, 1)[0], np.array([1.0, 1, 0]), np.array(legal, bool)
    counts = np.bincount([epsilon_greedy(values, legal, epsilon, rng) for _ in range(20_000)], minlength=3)
    assert counts / 20_000 == pytest.approx(shares, rel=0.06)


@each
@pytest.mark.parametrize("ending", ["truncated", "never"])
def test_a_time_limit_is_no_ending(learner, ending):
    settings = QUICK | {"steps": 6000, "gamma": 0.9, "lr": 1, "epsilon_end": 1, "num_envs": 2, "bins": [1]}
    horizon = {"horizon": 7} if learner is MonteCarlo else {}
    assert learner(lambda: OneState(5, ending), **settings, **horizon).learn().policy.q == pytest.approx(10)


@each
@pytest.mark.parametrize(("ending", "last"), [("truncated", 1 + 7 / 2), ("terminated", 1), ("both", 1)])
def test_the_future_is_the_last_observations(learner, ending, last):
    settings = QUICK | {"steps": 900, "gamma": 0.5, "lr": 1, "epsilon_end": 1, "initial_value": 7, "bins": [4]}
    q = learner(lambda: Counter(3, ending), **settings).learn().policy.q
    assert q.tolist() == [[value] * 2 for value in (1.5 + last / 4, 1 + last / 2, last, 7)]


@each
def test_masks_hold_in_targets_at_a_time_limit(learner):
    """State 1 is only ever a last observation, and its illegal action looks the best."""
    table, masks = certain([(1, 0, False)] * 2, [(1, 0, False)] * 2), [[1, 1], [0, 1]]
    agent = learner(lambda: Tabled(table, limit=1, masks=masks), **QUICK, steps=200, lr=1, gamma=0.5, epsilon_end=1)
    agent.policy.q[1] = 100, 4
    assert agent.learn().policy.q[0].tolist() == [2, 2]


@each
@pytest.mark.parametrize("via", ["info", "method"])
def test_one_legal_action_in_many(learner, via):
    assert learner(lambda: OneLegal(50, via), steps=500, eval_episodes=3).learn().summary["eval_mean"] == 5


def test_an_action_that_was_never_legal_is_not_predicted():
    agent = QLearning("Taxi-v4", steps=500_000, gamma=0.8).learn()
    table = agent.task.table
    starts = np.flatnonzero(table.start)
    assert agent.best.q[starts].max(1).min() == 0  # the untried ones look the best
    for deterministic in (True, False):
        assert table.mask[starts, agent.predict(starts, deterministic=deterministic)[0]].all()


@each
def test_spaces_that_start_elsewhere(learner):
    table = {
        2: {-1: [(1.0, 3, 0, False)], 0: [(1.0, 2, 0, True)]},
        3: {-1: [(1.0, 3, 0, True)], 0: [(1.0, 3, 1, True)]},
    }
    agent = learner(lambda: Tabled(table, first=2, first_action=-1), steps=1000, eval_episodes=1).learn()
    assert agent.predict([2, 3], deterministic=True)[0].tolist() == [-1, 0]


def test_sarsa_takes_the_action_of_its_target():
    """Replaying the steps that were really taken gives the same table, over 200 iterations."""
    env = Tabled(certain([(1, 1, False), (0, -1, False)], [(0, 2, False), (1, 0.5, False)]))
    settings = {"steps": 600, "lr": 0.5, "lr_schedule": "constant", "gamma": 0.9, "epsilon_end": 0.5}
    agent = SARSA(env, eval_env=lambda: Tabled(env.P, limit=2), eval_episodes=1, **settings).learn()
    q, following = np.zeros((2, 2)), [taken[1] for taken in env.taken[1:]] + [agent.loop.actions.item()]
    for (state, action, reward, after, _), then in zip(env.taken, following, strict=True):
        q[state, action] += 0.5 * (reward + 0.9 * q[after, then] - q[state, action])
    assert agent.policy.q == pytest.approx(q, rel=1e-12)


@each
@pytest.mark.parametrize("env", ["CliffWalking-v1", "FrozenLake-v1"])
def test_compiled_and_python_environments_teach_the_same(learner, env):
    kwargs = {"max_episode_steps": 30} | ({"is_slippery": False} if "Lake" in env else {})
    twin, own = (learner(env, env_kwargs=kwargs, native=on, steps=8000, **QUICK).learn() for on in (True, False))
    assert twin.task.native and not own.task.native and twin.policy.q.any()
    assert np.array_equal(twin.policy.q, own.policy.q)


def test_workers_teach_the_same():
    tables = []
    for workers in (0, 1):
        agent = QLearning("Taxi-v4", native=False, workers=workers, num_envs=2, steps=600, **QUICK).learn()
        tables.append(agent.policy.q)
        agent.close()
    assert np.array_equal(*tables)


def test_fillers_are_neither_learned_from_nor_counted():
    envs = AsyncVectorEnv([lambda: Counter(3)], shared_memory=False)
    settings = QUICK | {"steps": 300, "gamma": 0.5, "lr": 1, "epsilon_end": 1, "initial_value": 7, "bins": [4]}
    agent = QLearning(envs, **settings).learn()
    envs.close()
    assert agent.policy.q[:, 0].tolist() == [2.625, 3.25, 4.5, 7]
    assert (agent.steps, agent.loop.episodes.count) == (300, 100)


@each
@pytest.mark.parametrize("env", ["Taxi-v4", "CartPole-v1"])
def test_resuming_changes_nothing(learner, env, tmp_path):
    settings = {"steps": 40_000, "eval_episodes": 2, "eval_every": 15_000}
    learner(env, out=tmp_path / "whole", **settings).learn()
    broken = learner(env, out=tmp_path / "broken", checkpoint_every=17_000, **settings)
    go_on = broken.step
    broken.step = lambda progress: go_on(progress) if progress < 0.5 else 1 / 0
    with pytest.raises(ZeroDivisionError):
        broken.learn()
    resumed = learner(resume=tmp_path / "broken")
    assert 17_000 <= resumed.steps < 20_000
    resumed.learn()
    ends = [read_state(tmp_path / name / "checkpoint.safetensors")["learner"] for name in ("whole", "broken")]
    np.testing.assert_equal(*ends)


def test_the_cliff_parts_sarsa_and_q_learning():
    bold, careful = (learner("CliffWalking-v1").learn() for learner in (QLearning, SARSA))
    assert exact_return(bold.task, bold.best) == -13
    assert -17 <= exact_return(careful.task, careful.best) <= -15
    earned = [np.mean([row[TRAIN_SCORE] for row in agent.trainer.history[20:]]) for agent in (bold, careful)]
    assert earned[1] > earned[0] + 15


@each
@pytest.mark.parametrize(
    ("env", "planned"), [("FrozenLake-v1", 0.7402), ("FrozenLake8x8-v1", 0.863), ("Taxi-v4", 7.93)]
)
def test_what_is_saved_is_near_value_iteration(learner, env, planned, tmp_path):
    agent = learner(env).learn()
    assert exact_return(agent.task, agents.load(agent.save(tmp_path))) == agent.summary["eval_exact"] >= 0.98 * planned


def test_sampled_play_explores_as_at_the_end(tmp_path):
    policy = agents.load(QLearning("CliffWalking-v1", epsilon_end=0.4).learn().save(tmp_path))
    policy.rng = np.random.default_rng(0)
    assert np.bincount(policy.predict(np.full(20_000, 36))[0]) / 20_000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.01)


def test_overflow_is_not_saved(tmp_path):
    agent = QLearning(lambda: Tabled(certain([(0, 1e308, False)])), out=tmp_path, steps=200, lr=1, **QUICK)
    with pytest.raises(UserError, match="overflowed"):
        agent.learn()
    assert np.isfinite(read_state(tmp_path / "checkpoint.safetensors")["learner"]["policy"]["weights"]["q"]).all()


@pytest.mark.parametrize("settings", [{"device": "cuda"}, {"threads": 2}, {"bins": [4]}, {"horizon": 5}, {"lr": 2}])
def test_settings_that_do_not_apply(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        QLearning("FrozenLake-v1", **settings)


def test_several_choices_under_a_mask():
    class Pair(gym.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([2, 3])

        def action_masks(self):
            return [1, 1, 1, 1, 0]

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            assert action[1] != 2
            return 0, float(10 * action[0] + action[1]), True, False, {}

    policy = QLearning(Pair, steps=400, lr=1, **QUICK).learn().best
    decision = policy.decide((np.zeros(1, np.int64), np.array([[1, 1, 1, 1, 0]], bool)), None)
    assert (decision.action.tolist(), decision.value) == ([1, 1], 11)
    assert decision.action_values.tolist() == [1, 11, 10, 11, 0]


SCRIPT = """
import runpy, sys
import agents

def command(*words):
    sys.argv = list(words)
    try:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        assert not stop.code

for name in "value_iteration", "monte_carlo", "sarsa", "q_learning":
    command(f"agents.{name}", "--env", "FrozenLake-v1", "--steps", "1000", "--out", sys.argv[-1] + name)
    agents.load(run := sys.argv[-1]).predict(0)
command("agents.evaluate", run, "--episodes", "2")
assert "torch" not in sys.modules
"""


def test_commands_need_no_torch_and_compile_once(tmp_path):
    for attempt in "ab":
        done = subprocess.run([sys.executable, "-c", SCRIPT, attempt], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert "Compiling" not in done.stderr
