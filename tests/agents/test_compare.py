import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agents
import agents.compare
from agents.compare import CompareConfig, compare
from agents.ppo import PPO
from agents.study import plots
from runkit import runs
from runkit.errors import UserError

KWARGS = {"max_episode_steps": 500}


@pytest.fixture
def started(monkeypatch):
    """The names of the jobs that were run, here in this process."""
    names = []

    def run_jobs(jobs, processes):
        for job in jobs:
            names.append(job.name)
            yield job, job.function(*job.arguments)

    monkeypatch.setattr(agents.compare, "run_jobs", run_jobs)
    return names


@pytest.fixture
def no_pictures(monkeypatch):
    """A pair's own, which take most of a small comparison's time."""

    def draw_all(results, folder):
        for name in (plots.CURVES, plots.MEASURES):
            (folder / name).touch()

    monkeypatch.setattr(plots, "draw_all", draw_all)


def table(folder):
    with (folder / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_comparison_runs_only_what_is_missing_and_never_mixes_settings(tmp_path, started, no_pictures):
    file, out = tmp_path / "ours.toml", tmp_path / "out"
    file.write_text("rollout_steps = 32\nepochs = 1\ncompile = false\nsteps = 512\nseed = 7\nstop_at = 1\n")
    flags = f"--env CartPole-v1 --seeds 1 --settings matched --eval-episodes 2 --jobs 1 --config {file} --out out"
    command = [sys.executable, "-m", "agents.compare", *flags.split(), "--env-kwargs", json.dumps(KWARGS)]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert all(text in printed for text in ("Steps to 475", "Not matched", "compiled twin", "Too few seeds"))
    assert {"report.html", "curves.png", "steps.png", "seconds.png", "measures.png"} < {p.name for p in out.iterdir()}
    assert agents.load(out / "palaestra/seed0").predict([0, 0, 0, 0])[0] in (0, 1)
    for side in ("palaestra", "sb3"):
        events = EventAccumulator(str(out / side / "seed0")).Reload()
        for tag in ("eval/mean_reward", "rollout/ep_rew_mean", "train/value_loss"):
            assert [event.step for event in events.Scalars(tag)] == [256, 512]

    # As if our trial had been killed: its run is there, but it was never marked as finished.
    marker, kept = out / "palaestra/seed0/trial.json", contents(out / "sb3/seed0")
    first = json.loads(marker.read_text())
    marker.unlink()
    config = CompareConfig(env="CartPole-v1", settings="matched", eval_episodes=2, config=str(file), out=str(out))
    config = replace(config, env_kwargs=KWARGS)
    compare(replace(config, seeds=2))
    assert started == ["Palaestra, seed 0", "Palaestra, seed 1", "SB3, seed 1"]
    assert contents(out / "sb3/seed0") == kept
    assert json.loads(marker.read_text())["summary"]["eval_mean"] == first["summary"]["eval_mean"]
    assert compare(replace(config, seeds=1, threshold=1)).seeds == 2
    assert [row["steps_to_threshold"] for row in table(out)] == ["256.0"] * 4

    before = contents(out)
    for change in ({"steps": 256}, {"settings": "tuned"}, {"native": False}, {"env_kwargs": {}}):
        with pytest.raises(UserError, match=f"other settings: .*{next(iter(change))} was"):
            compare(replace(config, **change))
    with pytest.raises(UserError, match="eval_episodes was 2 and is now 20"):
        compare(replace(config, eval_episodes=None))
    with runs.locked(out), pytest.raises(UserError, match="Another process"):
        compare(config)
    assert contents(out) == before
    marker.write_text("[1")
    with pytest.raises(UserError, match=r"trial\.json is damaged"):
        compare(config)
    assert len(started) == 3


def test_mistakes_are_refused_before_anything_is_written(tmp_path, monkeypatch, started):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.toml").write_text("epoch = 3")
    for settings, message in [
        ({"env": "CartPole-v99"}, "CartPole"),
        ({"env": "CartPole-v1", "config": "typo.toml"}, "Did you mean epochs"),
        ({"env": "CartPole-v1", "out": "."}, "holds other files"),
        ({"env": "tests.toy_envs:OneLegal", "env_kwargs": {"n": 5}}, "cannot use action masks"),
        ({"env": ("CartPole-v1", "CartPole-v99")}, "v99"),
        ({"env": "CartPole-v1", "algo": ("ppo", "sac")}, "no agent named 'sac'"),
        ({"env": ("CartPole-v1", "Acrobot-v1"), "threshold": 5}, "one return for each task"),
        ({"env": "Pendulum-v1", "algo": ("dqn", "sarsa")}, r"Nothing can run.\n  DQN on Pendulum-v1: .*\n  SARSA"),
        ({"env": "CartPole-v1", "settings": "matched", "budget": "own"}, "cannot go with"),
    ]:
        with pytest.raises(UserError, match=message):
            compare(CompareConfig(**settings))
    assert [path.name for path in tmp_path.iterdir()] == ["typo.toml"]
    assert not started


def test_a_folder_grows_by_algorithms_and_tasks(tmp_path, started, no_pictures, capsys):
    file, out = tmp_path / "ours.toml", tmp_path / "out"
    file.write_text("compile = false\nhidden = [4]\nepisodes = 2\nnum_envs = 2\nrollout_steps = 8\nbins = [2]\n")
    config = CompareConfig(env="Pendulum-v1", algo=("reinforce", "dqn", "sarsa"), config=str(file), out=str(out))
    config = replace(config, steps=100, eval_every=50, eval_episodes=1, seeds=1)
    overview = compare(config)
    assert list(overview.skipped) == ["DQN on Pendulum-v1", "SARSA on Pendulum-v1"]
    assert "SB3 has no REINFORCE, so the baseline is its nearest algorithm, A2C." in capsys.readouterr().out

    kept = contents(out / "Pendulum-v1/reinforce/sb3")
    overview = compare(replace(config, env="CartPole-v1"))
    assert [(pair.matchup.title, pair.matchup.baseline) for pair in overview.pairs] == [
        ("SARSA on CartPole-v1", "SB3's DQN"),
        ("DQN on CartPole-v1", "SB3's DQN"),
        ("REINFORCE on CartPole-v1", "SB3's A2C"),
        ("REINFORCE on Pendulum-v1", "SB3's A2C"),
    ]
    assert len(started) == len(table(out)) == 8
    assert contents(out / "Pendulum-v1/reinforce/sb3") == kept
    links = re.findall(r'href="(.*?)"', (out / "report.html").read_text())
    assert [(out / link).is_file() for link in links] == [True] * 4
    assert {path.name for path in out.glob("*.png")} == {"curves-CartPole-v1.png", "curves-Pendulum-v1.png"}
    with pytest.raises(UserError, match="settings was 'tuned'"):
        compare(replace(config, env="Acrobot-v1", settings="matched"))


def test_a_table_is_compared_with_the_exact_optimum(tmp_path, started, capsys):
    results = compare(CompareConfig(env="CliffWalking-v1", algo="value_iteration", seeds=1, out=str(tmp_path)))
    assert started == ["Palaestra, seed 0"]
    assert results.verdict == "Final return: -13, which is the optimum."
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "SB3 has no Value iteration, so the baseline is the exact optimum." in text


def test_format_1_goes_on_under_its_own_terms(tmp_path, started, no_pictures, monkeypatch):
    """The stored folder is never remade. This is the command that made it, after defaults and versions have moved."""
    out = shutil.copytree(Path(__file__).parents[1] / "stored/comparison-format-1", tmp_path / "old")
    terms = json.loads((out / "comparison.json").read_text())
    terms["versions"]["palaestra"] = "0.0.1"
    del terms["ours"]["kl_target"]  # as if it had been added since
    (out / "comparison.json").write_text(json.dumps(terms))
    monkeypatch.setattr(PPO, "defaults", classmethod(lambda *_: {"lr": 0.5, "num_envs": 3, "kl_target": 7.0}))
    file, released, before = tmp_path / "tiny.toml", table(out), contents(out)
    file.write_text("hidden = [4]\nrollout_steps = 32\nepochs = 1\ncompile = false\n")
    config = CompareConfig(env="CartPole-v1", steps=512, eval_episodes=2, config=str(file), out=str(out), seeds=2)

    results = compare(config)
    assert started == ["Palaestra, seed 1", "SB3, seed 1"]
    assert table(out)[::2] == released
    settings = runs.read_config(out / "palaestra/seed1")["settings"]
    assert (settings["lr"], settings["num_envs"], settings["kl_target"]) == (1e-3, 8, 0.01)
    assert "different versions of palaestra (0.0.1 and" in results.notes[-1]
    with pytest.raises(UserError, match="steps was 512"):
        compare(replace(config, steps=1024))

    compare(replace(config, algo=("ppo", "actor_critic"), seeds=1))
    links = re.findall(r'href="(.*?)"', (out / "report.html").read_text())
    assert links == ["CartPole-v1/actor_critic/report.html", "pair.html"]
    assert len(table(out)) == 6
    assert [path.name for path, data in before.items() if path.read_bytes() != data] == ["results.csv"]
    assert agents.load(out / "palaestra/seed0").predict([0, 0, 0, 0])[0] in (0, 1)

    (out / "comparison.json").write_text(json.dumps(terms | {"format_version": 99}))
    with pytest.raises(UserError, match="newer Palaestra"):
        compare(config)


def test_extending_keeps_the_threshold(tmp_path):
    terms = {"env": "FrozenLake-v1", "algo": "value_iteration", "out": str(tmp_path), "jobs": 1}
    compare(CompareConfig(seeds=1, threshold=0.25, **terms))
    assert compare(CompareConfig(seeds=1, **terms)).threshold == 0.25
