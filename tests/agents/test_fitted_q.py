from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import agents
from agents.classical.exploration import Explorer
from agents.compare import CompareConfig, compare
from agents.export import export_onnx
from agents.fitted_q import FittedQ, best_values, fitted_q_targets, shortfalls
from agents.ppo import PPO
from runkit.errors import UserError
from runkit.storage import read_state, write_state
from supervised.classical.catalogue import MODELS
from tests.agents.helpers import Match, counters, interrupt_after, python, stored, untimed, weights
from tests.agents.test_pitfalls import CHOICES, FOR_ALL, PICTURES, Doorstep, value
from tests.toy_envs import Counter, Echo, Faulty, OneLegal, OneState


def quick(env, **settings):
    usual = {"model": "tree", "num_envs": 2, "steps": 200, "rollout_steps": 50, "sweeps": 2}
    return FittedQ(env, **usual | {"eval_every": 0, "eval_episodes": 2} | settings)


def test_targets_by_hand():
    values, legal = np.array([[1.0, 9], [2, 3], [50, 0]]), np.array([[True, False], [True, True], [True, True]])
    future = best_values(values, legal)
    assert future.tolist() == [1, 3, 50]
    # No rewards of at most 2 add up to more than 2 / (1 - 0.9).
    assert fitted_q_targets(np.array([1.0, 2, 0]), np.array([0, 1, 0], bool), future, 0.9) == pytest.approx(
        [1.9, 2, 18]
    )
    assert shortfalls(values, legal, np.array([0, 0, 1])).tolist() == [0, 1, 50]


@pytest.mark.parametrize(("ending", "expected"), [("truncated", 10), ("terminated", 3.57), ("both", 3.57)])
def test_a_time_limit_is_not_an_ending(ending, expected):
    env = OneState(ending=ending)
    env.action_space = spaces.Discrete(1)
    agent = quick(env, num_envs=1, gamma=0.9, steps=50, sweeps=70).learn()
    assert value(agent, 1) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("model", [name for name, recipe in MODELS.items() if recipe.regressor])
def test_every_regressor_bootstraps_from_the_last_observation_and_is_saved(model, tmp_path):
    settings = {"model_kwargs": {"max_iter": 150}} if model == "mlp" else {}
    agent = quick(Doorstep, model=model, gamma=0.5, steps=400, rollout_steps=200, **settings).learn()
    values = agents.load(agent.save(tmp_path)).state_values((np.float32([[0], [1]]),))
    assert values == pytest.approx([4, 8], abs=0.5 if model == "mlp" else 0.15)


def test_on_a_known_table_it_finds_the_true_values():
    settings = {"env_kwargs": {"is_slippery": False}, "model_kwargs": {"min_samples_leaf": 1}, "gamma": 0.9}
    agent = quick("FrozenLake-v1", num_envs=100, steps=6000, rollout_steps=60, sweeps=7, **settings).learn()
    assert agent.policy.decide((np.array([0]),), None).action_values == pytest.approx(0.9 ** np.array([6, 5, 5, 6]))


class Locked(gym.Env):
    """Action 1 pays 5 in state 0, where episodes start. Action 0 leads to state 1, where only it is legal."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {"action_mask": np.int8([1, 1])}

    def step(self, action):
        assert not (action and self.state)
        over, self.state = bool(action or self.state), 1
        return 1, 5.0 * action, over, not over and self.cuts, {"action_mask": np.int8([1, 0])}

    cuts = False


@pytest.mark.parametrize("cuts", [False, True])
def test_targets_keep_to_legal_actions(cuts):
    agent = quick(type("Env", (Locked,), {"cuts": cuts}), gamma=0.5).learn()
    assert agent.policy.decide((np.array([0]),), None).action_values.tolist() == [0, 5]


@pytest.mark.parametrize("via", ["info", "method"])
def test_masks_hold_in_training_and_evaluation(via):
    agent = quick(partial(OneLegal, via=via), steps=20, persistence=0.9).learn()
    assert agent.summary["eval_mean"] == 5
    assert agent.predict(3, action_masks=np.arange(1000) == 9)[0] == 9
    assert agent.predict(3)[0] in agent.batch["action"]


@pytest.mark.parametrize("persistence", [0, 0.8])
def test_ties_are_even_and_random_actions_keep_their_share_however_long_they_are_held(persistence):
    explorer, first = Explorer(20_000, persistence, np.random.default_rng(0)), np.zeros(20_000, bool)
    values, legal = np.tile([1.0, 1, 0, 9], (20_000, 1)), np.tile([True, True, True, False], (20_000, 1))
    *_, before, after = (explorer.choose(values, legal, first, 0.3) for _ in range(25))
    assert np.bincount(after) / 20_000 == pytest.approx([0.45, 0.45, 0.1], abs=0.01)
    assert np.mean(after[before == 2] == 2) == pytest.approx(0.8 if persistence else 0.1, abs=0.03)


def test_autoreset_modes_and_reused_arrays_change_nothing():
    learned = [quick(SyncVectorEnv(counters(3, 5), autoreset_mode=mode)).learn() for mode in AutoresetMode]
    for agent in learned:
        np.testing.assert_equal(weights(agent), weights(learned[0]))
    batch = quick(partial(Counter, reuse=True)).learn().batch
    np.testing.assert_array_equal(batch["next_obs"], batch["obs"] + 1)


def test_filler_steps_are_neither_learned_from_nor_counted():
    env = AsyncVectorEnv([partial(Counter, 2, "terminated")] * 2, shared_memory=False)
    agent = quick(env, eval_env=partial(Counter, 2), gamma=0.5).learn()
    env.close()
    assert agent.batch["reward"].tolist() == [1] * agent.steps
    assert [value(agent, 0), value(agent, 1)] == [1.5, 1]


@pytest.mark.parametrize("name", [*FOR_ALL, *CHOICES, "dict"])
def test_every_kind_of_space_is_learned_and_saved(name, tmp_path):
    lesson = (FOR_ALL | CHOICES | PICTURES)[name]
    env, settings = Match(*lesson), {"steps": 600, "rollout_steps": 300, "model_kwargs": {"min_samples_leaf": 1}}
    policy = agents.load(quick(partial(Match, *lesson), sweeps=1, **settings).learn().save(tmp_path))
    for shown, best in zip(env.shown, env.best, strict=True):
        np.testing.assert_array_equal(policy.predict(shown, deterministic=True)[0], best)


def test_the_seed_alone_decides_and_interruptions_change_nothing(tmp_path):
    make = partial(quick, "CartPole-v1", model="forest", steps=400, rollout_steps=25, persistence=0.5, eval_every=100)
    whole = make(out=tmp_path / "whole").learn()
    agent = make(out=tmp_path / "broken")
    for _ in range(3):
        interrupt_after(agent, 2)
        agent = FittedQ(resume=tmp_path / "broken")
    agent.learn()
    np.testing.assert_equal(stored(tmp_path / "broken"), stored(tmp_path / "whole"))
    assert untimed(tmp_path / "broken") == untimed(tmp_path / "whole")
    np.testing.assert_equal(weights(make(eval_every=0).learn()), weights(whole))
    assert not np.array_equal(make(seed=1).learn().batch["obs"], whole.batch["obs"])


def test_a_tiny_budget_and_a_faulty_environment(tmp_path):
    assert FittedQ(Echo, model="knn").learn(3).steps == 8
    assert len(quick(Echo, rollout_steps=None, sweeps=1).learn(80).trainer.history) == 20
    with pytest.raises(UserError, match=r"step 234.*observation"):
        quick(partial(Faulty, at=234), num_envs=1, steps=400, out=tmp_path, checkpoint_every=100).learn()
    assert FittedQ(Echo, resume=tmp_path).steps == 200


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulum-v1", {}, "discrete ones.*agents.ppo"),
        (partial(Echo, spaces.Box(0, 255, (64, 64, 3), np.uint8)), {}, "up to 1,000 numbers"),
        ("CartPole-v1", {"model": "svm"}, "svm is no regressor.*forest"),
        ("CartPole-v1", {"model": "all"}, "takes one model"),
        ("CartPole-v1", {"model": "forrest"}, "Did you mean forest"),
        ("CartPole-v1", {"model": "knn", "max_depth": 3}, "no setting 'max_depth'"),
        ("CartPole-v1", {"model_kwargs": {"min_samples_leaf": -1}}, "min_samples_leaf"),
        ("CartPole-v1", {"device": "cuda"}, "run on the CPU"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(env, settings, message):
    with pytest.raises(UserError, match=message):
        quick(env, **settings)


def test_other_commands_say_why_they_do_not_take_it(tmp_path):
    folder = quick("CartPole-v1").learn().save(tmp_path / "run")
    with pytest.raises(UserError, match="classical model"):
        export_onnx(folder, tmp_path / "policy.onnx")
    with pytest.raises(UserError, match="classical model, which has no encoder"):
        PPO("CartPole-v1", encoder=folder)
    with pytest.raises(UserError, match="nothing like fitted_q"):
        compare(CompareConfig(env="CartPole-v1", algo="fitted_q", out=str(tmp_path / "comparison")))


def test_a_policy_file_cannot_name_code(tmp_path):
    path = quick("CartPole-v1").learn().save(tmp_path) / "policy.safetensors"
    state = read_state(path)
    state["weights"]["estimators"]["parts"]["0"]["class"] = "os.system"
    write_state(path, state)
    with pytest.raises(UserError, match="does not hold a policy"):
        agents.load(tmp_path)


def test_the_commands_train_and_distil_without_torch(tmp_path):
    script = """
import runpy, sys
for words in ("fitted_q --env CartPole-v1 --steps 160 --sweeps 1 --out q", "distill q --max-depth 1 --steps 160"):
    name, *flags = f"{words} --eval-every 0 --eval-episodes 2".split()
    sys.argv[1:] = flags
    try:
        runpy.run_module(f"agents.{name}", run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        assert not ended.code
assert "torch" not in sys.modules
"""
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("Fitted Q iteration on CartPole-v1", "Teacher: ", "predict push "))
    assert "agents.compare" not in done.stdout
