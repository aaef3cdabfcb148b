import shutil
from pathlib import Path

import numpy as np
import pytest

from agents.plot import PlotConfig, draw, plot
from agents.study.curves import Series, aligned
from runkit import runs
from runkit.errors import UserError
from runkit.logs import write_table
from tests.agents.helpers import python

STORED = Path(__file__).parents[1] / "stored"
EVAL, TRAIN = "eval/mean_reward", "rollout/ep_rew_mean"


def store(folder, values=(1, 2), steps=(10, 20), tag=EVAL, command="reinforce", **settings):
    folder.mkdir(parents=True)
    runs.write_config(folder, command, {"env": "Toy-v0", "seed": 0, "baseline": "value", "lr": 0.1} | settings)
    rows = zip(steps, values, strict=True)
    write_table(folder, [{"steps": step, "time/train_seconds": step / 5, tag: value} for step, value in rows])


def panels(*folders, **flags):
    """Each panel's axes, with its lines by their legend's text."""
    found = {}
    for place in draw(PlotConfig(runs=tuple(map(str, folders)), **flags)).subfigs:
        if place.axes:
            lines = {line.get_label(): line.get_xydata().tolist() for line in place.axes[0].lines}
            labels = [text.get_text() for text in place.legends[0].get_texts() if text.get_text()]
            found[place.axes[0].get_title("left")] = place.axes[0], {label: lines[label] for label in labels}
    return found


def test_seeds_become_a_median_and_labels_show_what_differs(tmp_path):
    for seed, values in enumerate([(1, 2), (3, 10), (2, 4)]):
        store(tmp_path / f"value{seed}", values, seed=seed, eval_episodes=seed)
    store(tmp_path / "deep/down/none", (5, 6), baseline="none")
    store(tmp_path / "ppo", command="ppo", lr=3)
    store(tmp_path / "other", env="my_module:Other", env_kwargs={"g": 1})
    found = panels(tmp_path, tmp_path / "value0/metrics.csv")
    assert found["Toy-v0"][1] == {
        "REINFORCE baseline=none": [[10, 5], [20, 6]],
        "REINFORCE baseline=value (3 seeds)": [[10, 2], [20, 4]],
        "PPO": [[10, 1], [20, 2]],
    }
    assert list(found['Other {"g": 1}'][1]) == ["REINFORCE"]
    assert panels(tmp_path / "ppo", x="seconds")["Toy-v0"][1] == {"PPO": [[2, 1], [4, 2]]}


def test_runs_are_aligned_by_steps_and_only_where_all_have_values():
    first, second = ([10, 20, 30, 40], [1, 2, 3, 4], [0, 10, 20, 30]), ([5, 25], [1, 5], [100, 300])
    common = aligned([Series(*np.array(run, float)) for run in (first, second)])
    assert common.steps.tolist() == [10, 20, 25]
    assert common.values.tolist() == [[0, 150], [10, 250], [15, 300]]


@pytest.mark.parametrize("x", ["steps", "seconds"])
@pytest.mark.parametrize("short", [(10, 20), (1, 2)])
def test_an_interrupted_seed_hides_nothing_of_the_others(tmp_path, short, x):
    store(tmp_path / "short", steps=short)
    store(tmp_path / "long", (1, 2, 3, 77), (10, 20, 30, 40), seed=1)
    assert 77 in np.concatenate([line.get_ydata() for line in panels(tmp_path, x=x)["Toy-v0"][0].lines])


def test_a_repeated_seed_is_no_second_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("before/0", "before/1", "_after $x^{$/0"):
        store(Path(name), seed=int(name[-1]))
    assert set(panels(".")["Toy-v0"][1]) == {"REINFORCE in before (2 seeds)", "REINFORCE in _after $x^{$"}


def test_a_users_text_stays_text(tmp_path):
    store(tmp_path / "run", tag=r"$\bad{$", command=r"_mine $\bad{$", env=r"$\bad{$")
    assert list(panels(tmp_path, metric=r"$\bad{$")[r"$\bad{$"][1]) == [r"_MINE $\BAD{$"]
    picture = plot(PlotConfig(runs=(str(tmp_path),), metric=r"$\bad{$", out=str(tmp_path / "a.SVG")))
    assert "<svg" in picture.read_text()


def test_the_metric_falls_back_for_a_whole_panel_and_can_be_chosen(tmp_path, capsys):
    store(tmp_path / "a", tag=TRAIN)
    store(tmp_path / "b", (0, 5), tag="train/gradient_variance", seed=1)
    store(tmp_path / "just started", seed=2)
    (tmp_path / "just started/metrics.csv").rename(tmp_path / "just started/checkpoint.safetensors")
    assert panels(tmp_path)["Toy-v0"][0].get_ylabel() == "mean return in training"
    assert capsys.readouterr().err.count(f"Left out {tmp_path}") == 2
    axes, lines = panels(tmp_path, metric="Gradient-Variance", log=True)["Toy-v0"]
    assert (axes.get_yscale(), lines) == ("log", {"REINFORCE": [[20, 5]]})
    assert "leaves out 1 of 2" in capsys.readouterr().err


def test_mistakes_are_named(tmp_path):
    store(tmp_path / "run", (-1, -2))
    (tmp_path / "empty").mkdir()
    damaged = shutil.copytree(tmp_path / "run", tmp_path / "damaged")
    (damaged / "metrics.csv").write_text("steps;a\n1;2\n")
    for name, flags, message in [
        ("run", {"metric": "loss"}, "no metric named 'loss'. They have:\n  eval/mean_reward"),
        ("run", {"log": True}, "Nothing is left to draw"),
        ("run", {"out": str(tmp_path / "run/metrics.csv")}, "must be a file that ends in"),
        ("nowhere", {}, "does not exist"),
        ("empty", {}, "no run"),
        ("damaged", {}, r"metrics\.csv is damaged"),
    ]:
        with pytest.raises(UserError, match=message):
            plot(PlotConfig(runs=(str(tmp_path / name),), **{"out": str(tmp_path / "a.png")} | flags))
    assert not (tmp_path / "a.png").exists()


def test_released_folders_are_drawn_without_torch_and_over_no_file(tmp_path):
    folders = STORED / "comparison-format-1", STORED / "ppo-format-1"
    assert panels(*folders)["CartPole-v1"][1]["SB3 PPO"] == [[256, 9], [512, 9]]
    (tmp_path / "plot.png").write_text("mine")
    done = python("-X", "importtime", "-m", "agents.plot", *folders, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "Wrote plot-2.png\n")
    assert " torch" not in done.stderr
    assert (tmp_path / "plot.png").read_text() == "mine"
