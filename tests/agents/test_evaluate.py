import json
import sys

import numpy as np
import pytest
from scipy import stats

from agents import evaluate
from agents.evaluate import Config, mean_interval, report, score
from agents.ppo import PPO
from envs.adapter import GymBatch
from runkit.errors import UserError


def untrained(folder, env, **kwargs):
    return str(PPO(env, env_kwargs=kwargs, native=False, compile=False).save(folder))


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("cartpole"), "CartPole-v1")


def test_the_command_scores_the_latest_run_and_changes_nothing(tmp_path, monkeypatch, capsys):
    untrained(tmp_path / "runs/mine", "tests.toy_envs:Counter", length=3, ending="terminated")
    files = {path: path.read_bytes() for path in tmp_path.glob("runs/mine/*")}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "--eval-episodes", "23", "--json", "--env-kwargs", '{"length": 7}'])
    evaluate.main()
    out, err = capsys.readouterr()
    scored = json.loads(out)
    assert scored["returns"] == scored["lengths"] == [7] * 23
    assert (scored["eval_mean"], scored["eval_std"], scored["interval"], scored["eval_capped"]) == (7, 0, [7, 7], 0)
    assert "runs/mine" in err
    assert files == {path: path.read_bytes() for path in tmp_path.glob("runs/mine/*")}


def test_new_arguments_are_laid_over_the_stored_ones(tmp_path):
    run = untrained(tmp_path, "tests.toy_envs:Counter", length=9)
    assert score(Config(run=run, episodes=1, env_kwargs={"ending": "terminated"}))["returns"] == [9]


def test_the_interval_is_students():
    returns = np.array([1.0, 4.0, 2.0, 9.0])
    assert mean_interval(returns) == pytest.approx(tuple(stats.ttest_1samp(returns, 0).confidence_interval()))
    assert mean_interval(returns[:1]) is None


def test_episodes_that_never_end_stop_at_a_cap_and_say_so(tmp_path):
    scored = score(Config(run=untrained(tmp_path, "CliffWalking-v1"), episodes=2))
    assert scored["lengths"] == [10_000, 10_000]
    assert "2 never ended and were stopped at the cap of 10,000 steps" in report(scored)
    assert score(Config(run=str(tmp_path), episodes=1, eval_max_steps=5))["lengths"] == [5]


def test_the_seed_alone_chooses_the_episodes(cartpole):
    def returns(**flags):
        return score(Config(run=cartpole, episodes=6, **{"stochastic": True} | flags))["returns"]

    first = returns()
    assert first == returns(workers=2)
    assert first != returns(seed=1)
    assert first != returns(stochastic=False)


def test_no_seed_is_shared_with_training(tmp_path, monkeypatch):
    seeds, reset = [], GymBatch.reset
    monkeypatch.setattr(GymBatch, "reset", lambda self, seed: seeds.append(seed) or reset(self, seed))
    PPO("tests.toy_envs:Counter", seed=0, out=tmp_path, compile=False, rollout_steps=8, eval_episodes=2).learn(64)
    training = set(seeds)
    seeds.clear()
    score(Config(run=str(tmp_path), seed=0))
    assert len(training) >= 3 and seeds and training.isdisjoint(seeds)


def test_the_twin_is_used_only_on_request(cartpole):
    own, twin = (score(Config(run=cartpole, episodes=2, **flags)) for flags in ({}, {"native": True}))
    assert (own["native"], twin["native"]) == (False, True)
    assert "475: not reached" in report(own)


@pytest.mark.parametrize("stochastic", [False, True])
def test_masks_are_honoured(tmp_path, stochastic):
    run = untrained(tmp_path, "tests.toy_envs:OneLegal")
    assert score(Config(run=run, episodes=2, stochastic=stochastic))["returns"] == [5, 5]


def test_spaces_that_do_not_match_are_named(cartpole, tmp_path):
    with pytest.raises(UserError, match="does not fit Acrobot-v1: its observations are Box"):
        score(Config(run=cartpole, env="Acrobot-v1"))
    with pytest.raises(UserError, match=r"its actions are Discrete\(3\), not Box"):
        score(Config(run=untrained(tmp_path, "MountainCar-v0"), env="MountainCarContinuous-v0"))
