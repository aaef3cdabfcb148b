import dataclasses
import importlib.util
import sys

import gymnasium as gym
import pytest

from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import Counter, Echo, rollout

MODULE = """
import pathlib, gymnasium
from tests.toy_envs import Counter
pathlib.Path(__file__).with_suffix(".ran").touch()
class Mine(Counter): pass
gymnasium.register("Mine-v0", Mine, max_episode_steps=2, reward_threshold=2)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield tmp_path
    gym.registry.pop("Mine-v0", None)
    for name in ("my_env", "run", "run.my_env"):
        sys.modules.pop(name, None)


def test_a_registered_id():
    task = Task("CartPole")
    assert (task.name, task.entry, task.id, task.kwargs) == ("CartPole-v1",) * 3 + ({},)
    assert (task.reward_threshold, task.max_episode_steps, task.native, task.live_envs) == (475, 500, True, None)
    assert type(task.single().env) is type(task.single().unwrapped)  # only the time limit wraps it


def test_a_twin_is_only_for_the_unmodified_task(monkeypatch):
    assert Task("Pendulum-v1", {"g": 10.0, "max_episode_steps": 200}).native
    assert not Task("Pendulum-v1", {"g": 2.0}).native
    assert not Task("Pendulum-v1", {"max_episode_steps": 7}).native
    assert not Task("Pendulum-v1", native=False).native
    assert not Task(lambda: gym.make("Pendulum-v1")).native
    monkeypatch.setitem(gym.registry, "Pendulum-v1", dataclasses.replace(gym.spec("Pendulum-v1"), kwargs={"g": 2.0}))
    task = Task("Pendulum-v1")
    assert (task.native, task.id, task.entry) == (False, None, None)


def test_modules_in_the_current_folder(folder):
    (folder / "my_env.py").write_text(MODULE)
    by_id, by_class = Task("my_env:Mine-v0"), Task("my_env:Mine", {"length": 9, "max_episode_steps": 4})
    assert (by_id.entry, by_id.id, by_id.max_episode_steps) == ("my_env:Mine-v0", "Mine-v0", 2)
    assert (by_class.entry, by_class.id, by_class.max_episode_steps) == ("my_env:Mine", None, 4)
    assert rollout(by_class.batch(1), 4)[4][-1] == [[4]]
    assert Task(gym.make("Mine-v0")).entry == "my_env:Mine-v0"


def test_what_a_run_may_store():
    def stored(*args):
        task = Task(*args)
        return task.entry, task.kwargs

    assert stored(Counter, {"length": 4}) == ("tests.toy_envs:Counter", {"length": 4})
    assert stored(Echo, {"action_space": gym.spaces.Discrete(3)}) == (None, {})
    assert stored(lambda: Counter()) == (None, {})
    assert stored(lambda gravity: gym.make("Pendulum-v1", g=gravity), {"gravity": 3}) == ("Pendulum-v1", {"g": 3})
    assert stored(gym.make("CartPole-v1", max_episode_steps=9)) == ("CartPole-v1", {"max_episode_steps": 9})
    assert stored(gym.wrappers.TimeLimit(gym.make("CartPole-v1"), 900)) == ("CartPole-v1", {})
    assert stored(gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5)) == (None, {})


def test_a_live_env_is_used_as_it_is():
    env = Counter()
    task = Task(env)
    batch = task.batch(1)
    rollout(batch, 2)
    batch.close(), task.single().close()
    assert (task.live_envs, env.count[0], env.closed) == (1, 2, 0)
    with pytest.raises(UserError, match="cannot be copied"):
        task.batch(2)
    with pytest.raises(UserError, match="render_mode='rgb_array'"):
        task.single("rgb_array")
    with pytest.raises(UserError, match="same environment"):
        Task(lambda: env).batch(2)


def test_rendering():
    for source in (Counter, lambda: Counter()):
        assert Task(source).single("rgb_array").render_mode == "rgb_array"
    for source in (Echo, lambda: Echo()):
        with pytest.raises(UserError, match="Echo cannot render"):
            Task(source).single("rgb_array")


@pytest.mark.parametrize(
    ("source", "kwargs", "message"),
    [
        ("cartpole-v1", {}, "Did you mean CartPole-v1"),
        ("LunarLander-v2", {}, "LunarLander-v3"),
        ("", {}, "no environment"),
        ("no_such_module:Env", {}, "no module no_such_module"),
        ("envs.maze:Maze", {}, "own package is named envs"),
        ("my_env.py:Maze", {}, "as `import` does"),
        ("tests.toy_envs:Countr", {}, "Did you mean Counter"),
        ("tests.toy_envs:rollout", {}, "neither a registered id nor"),
        ("gymnasium:Env", {}, "must set self.observation_space"),
        ("CartPole-v1", {"gravty": 1}, "gravty.*sutton_barto_reward"),
        ("CartPole-v1", {"max_episode_steps": 0}, "positive"),
        ("Hopper-v3", {}, "Cannot make Hopper-v3"),
        (3, {}, "not an environment"),
        (dict, {}, "not a gymnasium.Env"),
    ],
)
def test_mistakes(source, kwargs, message):
    with pytest.raises(UserError, match=message):
        Task(source, kwargs)


@pytest.mark.parametrize(("name", "module"), [("LunarLander-v3", "Box2D"), ("Hopper-v5", "mujoco")])
def test_missing_extras(name, module):
    if importlib.util.find_spec(module):
        pytest.skip(f"{module} is installed")
    with pytest.raises(UserError, match=rf"gymnasium\[{module.lower()}\]"):
        Task(name)


def test_an_error_in_the_users_module_keeps_its_traceback(folder):
    (folder / "my_env.py").write_text("import a_missing_dependency")
    with pytest.raises(ModuleNotFoundError, match="a_missing_dependency"):
        Task("my_env:Mine")


@pytest.mark.parametrize("entry", ["my_env:Mine", "my_env:Mine-v0", "run.my_env:Mine", "run:Mine"])
def test_code_inside_a_run_is_never_imported(folder, entry):
    run = folder / "run"
    run.mkdir()
    for name in ("my_env.py", "__init__.py"):
        (run / name).write_text(MODULE)
    sys.path.append(str(run))
    with pytest.raises(UserError, match="inside the run"):
        Task(entry, stored_in=run)
    assert not list(run.glob("*.ran"))


def test_a_stored_entry_is_only_an_id_or_an_env(folder):
    run, target = folder / "run", folder / "made"
    with pytest.raises(UserError, match="neither"):
        Task("os:mkdir", {"path": str(target)}, stored_in=run)
    assert not target.exists()
    with pytest.raises(UserError, match="program"):
        Task("envs.__main__:Env", stored_in=run)
    (folder / "my_env.py").write_text(MODULE)
    assert Task("my_env:Mine", stored_in=run).name == "Mine"
