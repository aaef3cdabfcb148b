import csv
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agents
import agents.compare
from agents.compare import CompareConfig, compare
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


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_comparison_runs_only_what_is_missing_and_never_mixes_settings(tmp_path, started):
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
    with (out / "results.csv").open(newline="") as table:
        assert [row["steps_to_threshold"] for row in csv.DictReader(table)] == ["256.0"] * 4

    before = contents(out)
    for change in ({"steps": 256}, {"settings": "tuned"}, {"native": False}, {"env": "Acrobot-v1"}):
        with pytest.raises(UserError, match=f"other settings: .*{next(iter(change))} was"):
            compare(replace(config, **change))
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
    ]:
        with pytest.raises(UserError, match=message):
            compare(CompareConfig(**settings))
    assert [path.name for path in tmp_path.iterdir()] == ["typo.toml"]
    assert not started
