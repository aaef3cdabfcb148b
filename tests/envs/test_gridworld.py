import subprocess
import sys
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import MAPS
from gymnasium.utils.env_checker import check_env
from hypothesis import assume, given
from hypothesis import strategies as st

from envs.gridworld import IDS, GridWorld
from envs.task import Task
from runkit import runs
from runkit.errors import UserError

UP, RIGHT, DOWN, LEFT = range(4)
ROWS = ("S..#", ".v~H", "C..G")


def optimal_values(env):
    values = np.zeros(len(env.P))
    for _ in range(300):
        for state, actions in env.P.items():
            values[state] = max(sum(p * (r + values[s] * (not end)) for p, s, r, end in a) for a in actions.values())
    return values


def merged(outcomes):
    chances = Counter()
    for probability, *outcome in outcomes:
        chances[tuple(outcome)] += probability
    return dict(chances)


@pytest.mark.parametrize(
    ("rows", "settings", "state", "action", "expected"),
    [
        ("S.G", {}, 0, RIGHT, [(1, 1, -1, False)]),
        ("S.G", {}, 0, UP, [(1, 0, -1, False)]),
        ("S#\n.G", {}, 0, RIGHT, [(1, 0, -1, False)]),
        ("SG", {"step_reward": -2}, 0, RIGHT, [(1, 1, -2, True)]),
        ("SG", {"goal_reward": 5}, 0, RIGHT, [(1, 1, 5, True)]),
        ("SG", {}, 1, LEFT, [(1, 1, 0, True)]),
        ("GS.C", {}, 2, RIGHT, [(1, 1, -100, False)]),
        ("GS.SC", {"cliff_reward": -7}, 3, RIGHT, [(1, 1, -7, False)]),
        ("HSG", {}, 1, LEFT, [(1, 0, -100, True)]),
        ("HS" + "." * 150 + "G", {}, 1, LEFT, [(1, 0, -1600, True)]),  # worse than the walk of 151 steps
        ("S>..G", {}, 0, RIGHT, [(1, 1, -1, False)]),  # the wind is that of the cell left
        ("S>..G", {}, 1, RIGHT, [(1, 3, -1, False)]),
        ("S>H.G", {}, 1, RIGHT, [(1, 3, -1, False)]),  # blown over the pit
        ("S>H.G", {}, 1, UP, [(1, 2, -100, True)]),
        ("..\n#.\n..\nSG\nwind: 3 0", {}, 6, LEFT, [(1, 4, -1, False)]),
        ("S.\n..\n.G\nwind: -2 0", {}, 0, RIGHT, [(1, 5, -1, True)]),
        ("...\n.S.\n..G", {"slip": 0.5}, 4, UP, [(0.5, 1, -1, False), (0.25, 3, -1, False), (0.25, 5, -1, False)]),
        ("slip: 0.5\nS.\n.G", {"slip": 0}, 0, DOWN, [(1, 2, -1, False)]),
        ("S~G", {"ice_slip": 0.5}, 1, UP, [(0.5, 1, -1, False), (0.25, 0, -1, False), (0.25, 2, -1, True)]),
        ("S~G", {}, 0, RIGHT, [(1, 1, -1, False)]),
    ],
)
def test_transitions_by_hand(rows, settings, state, action, expected):
    assert GridWorld(rows, **settings).P[state][action] == expected


def test_it_agrees_with_gymnasiums_cliff_and_lake():
    ours, theirs = GridWorld("cliff"), gym.make("CliffWalking-v1").unwrapped
    assert all(ours.P[state] == theirs.P[state] for state in range(37))
    ours = GridWorld(MAPS["8x8"], slip=2 / 3, step_reward=0, goal_reward=1, pit_reward=0)
    theirs = gym.make("FrozenLake8x8-v1").unwrapped
    for state, action in np.ndindex(64, 4):
        assert merged(ours.P[state][action]) == pytest.approx(merged(theirs.P[state][3 - action]))


@pytest.mark.parametrize(
    ("name", "value"), [("cliff", -13), ("windy", -15), ("four_rooms", -20), ("maze", 1), ("slippery", 0.7453)]
)
def test_the_classics_have_their_known_values(name, value):
    env = GridWorld(name)
    assert optimal_values(env) @ env.initial_state_distrib == pytest.approx(value, abs=1e-4)


@given(st.data(), st.integers(1, 4), st.integers(2, 4), st.sampled_from([0, 0.3, 1]))
def test_steps_follow_the_table(data, height, width, slip):
    others = data.draw(st.lists(st.sampled_from("....#SGCH~^v<>"), min_size=14, max_size=14))
    cells = np.reshape(data.draw(st.permutations(["S", "G", *others][: height * width])), (height, width))
    try:
        env = GridWorld(cells, slip=slip)
    except UserError:
        assume(False)
    assert all(sum(p for p, *_ in a) == pytest.approx(1) for actions in env.P.values() for a in actions.values())
    starts = np.bincount([env.reset(seed=seed)[0] for seed in range(200)], minlength=cells.size)
    assert starts / 200 == pytest.approx(env.initial_state_distrib, abs=0.12)
    state = data.draw(st.sampled_from(np.flatnonzero(~np.isin(cells, list("#GCH"))).tolist()))
    action, seen = data.draw(st.integers(0, 3)), []
    for _ in range(1000):
        env.s = state
        seen.append((0.001, *env.step(action)[:3]))
        assert cells.flat[env.s] not in "#C"
    assert merged(seen) == pytest.approx(merged(env.P[state][action]), abs=0.06)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IDS)
def test_each_id_passes_gymnasiums_checker_and_has_its_maps_time_limit(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make(name)
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps == env.unwrapped.grid.time_limit


def test_anyone_can_make_it_without_pygame_or_torch():
    script = "import sys, gymnasium as g; e = g.make('envs.gridworld:GridWorld-v0'); e.reset(); print(e.step(1)[0], "
    done = subprocess.run([sys.executable, "-c", script + "{'pygame', 'torch'} & {*sys.modules})"], capture_output=True)
    assert done.stdout.split() == [b"1", b"set()"]


def test_stable_baselines_learns_a_corridor():
    from stable_baselines3 import A2C

    model = A2C("MlpPolicy", gym.make("GridWorld-v0", map="S..G"), seed=0, device="cpu").learn(1000)
    assert model.predict(np.arange(3), deterministic=True)[0].tolist() == [RIGHT] * 3


def test_pictures_show_the_cells_and_the_agent():
    env = GridWorld(ROWS, render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.step(RIGHT)
    after, orange = env.render(), [255, 122, 69]
    assert before.shape == (3 * 72, 4 * 72, 3) and after[36, 3 * 72 + 36].tolist() == [57, 64, 79]
    assert np.allclose([before[48, 36], after[48, 72 + 36]], orange, atol=5) and after[48, 36, 2] > 200
    assert GridWorld("S#\n.G", render_mode="ansi").render() == "@ #\n. G\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffS..#\r\n.v~H\r\nC..G\r\n",
        "s..x\rfV~h\rc..g",
        "\n   S . . #  \n\n   . v ~ H\t\n   C . . G\n\n",
        "My first maze: 3x4\n,,,,\nS,.,.,#,\n.,v,~,H,\nC,.,.,G,\nDrawn on Monday",
        '"S";".";".";"#"\n".";"v";"~";"H"\n"C";".";".";"G"',
        "# Maze\nS\t.\t.\t#\n# the hard part\n.\tv\t~\tH // slip: 1\nC\t.\t.\tG",
        "```text\nS..#\n.v~H\nC..G\n```",
        "Wind tunnel\nS..#\n.v~H\nC..G",
    ],
)
def test_a_map_as_people_save_it(text, tmp_path):
    (tmp_path / "map.txt").write_bytes(text.encode())
    for source in (tmp_path / "map.txt", str(tmp_path / "map.txt"), text.splitlines()):
        assert GridWorld(source).grid.lines == ROWS


@pytest.mark.parametrize("line", ["step_reward: -.5", "Step reward = -0.5", "STEP-REWARD -5e-1", "step_reward,-0.5,,"])
def test_a_setting_as_people_type_it(line):
    assert GridWorld([line, "SG"]).settings.step_reward == -0.5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("..\n.G", "no start"),
        ("S.\n..", "no goal"),
        ("\n", "no rows"),
        ("Title\nG . # S", "line 2, column 7: no goal can be reached"),
        ("SCG", "no goal can be reached"),
        ("S<G", "no goal can be reached"),
        ("S..\n.G", "line 2, column 3: this row has 2 cells, but line 1 has 3"),
        ("S . .\n. ? G", r"line 2, column 3: '\?' is not a cell"),
        ("SFoFqF\nFFFFFG", "line 1, column 3: 'o' is not a cell"),  # and no title
        ("S..\nsome words\n..G", "line 2, column 2"),
        ("S.,one\n.G,two", "line 1, column 4: .o. is not a cell"),
        ("#####\n#S.G#\n#HH.#  # two pits\n#####", "line 3, column 8: words follow a row"),
        ("S..G\n.HH.  <- pits", "line 2, column 7: words follow a row"),
        ("S . G  the top row\n. . .", "line 1, column 8: words follow a row"),
        ("S.G\nwinds: 0 1 0", "line 2: is this a setting"),
        ("S.G\nslip probability 0.2", "line 2: is this a setting"),
        ("Slippery: true\nS.G", "line 1: is this a setting"),
        ("S0\n1G", "'0' is not a cell"),
        ("S. #\n# .G", "line 1, column 3: a blank is not a cell"),
        ("S,,.\n.,,G", "line 1, column 3: a blank is not a cell"),
        ("slop: 0.2\nSG", "line 1: There is no setting named 'slop'. Did you mean slip"),
        ("slip: lots\nSG", "line 1: 'lots' is not a number"),
        ("slip: 0,2\nSG", "line 1: '0,2' is not a number"),
        ("slip: 2\nSG", "line 1: slip cannot be 2"),
        ("slip: 0\nSG\nslip: 1", "line 3: slip is already set on line 1"),
        ("SG\nwind: 1", "line 2: wind takes .* each of the 2 columns"),
        (["S" * 501] * 500, "250,500 cells, and the limit is 250,000"),
        ("nowhere.txt", "Cannot read the map nowhere.txt: No such file.* cliff, four_rooms"),
        ([[0, 1]], "list of rows"),
    ],
)
def test_a_bad_map_gets_its_place_and_cause(source, message):
    with pytest.raises(UserError, match=message):
        GridWorld(source)


def test_bad_files_settings_and_actions(tmp_path):
    for content, message in (("SG".encode("utf-16"), "not UTF-8"), (b"." * 5_000_000, "too long")):
        (tmp_path / "map.txt").write_bytes(content)
        with pytest.raises(UserError, match=message):
            GridWorld(tmp_path / "map.txt")
    with pytest.raises(UserError, match="step_reward cannot be nan"):
        GridWorld(step_reward=float("nan"))
    with pytest.raises(UserError, match="not -1"):
        GridWorld().step(-1)


def test_a_task_holds_its_map_and_a_time_limit_that_suits_it(tmp_path):
    path, row = tmp_path / "map.txt", "S" + "." * 50 + "G"
    path.write_text(f"Long\nslip = .5\n{row.lower()}")
    task, live = Task("GridWorld-v0", {"map": path}, native=False), gym.make("GridWorld-v0", map=path)
    path.unlink()
    assert (task.entry, task.kwargs) == ("GridWorld-v0", {"map": [row, "slip: 0.5"], "max_episode_steps": 600})
    assert Task(task.entry, task.kwargs).kwargs == task.kwargs
    assert Task(live).kwargs == {"map": [row, "slip: 0.5"]}
    assert Task("GridWorld-v0", {"map": row, "max_episode_steps": -1}).max_episode_steps is None
    batch = task.batch(2, workers=1)
    assert batch.reset(0).obs[0].tolist() == [0, 0] and batch.observations.space.n == 52
    batch.close()


def test_a_stored_run_may_not_name_a_file_though_its_user_may(tmp_path):
    for name in ("theirs", "mine"):
        (tmp_path / name).write_text("SG")
    stored = {"map": str(tmp_path / "theirs")}
    runs.write_config(tmp_path, "ppo", {"env": "GridWorld-v0", "env_kwargs": stored})
    for entry in ("GridWorld-v0", "envs.gridworld:GridWorld"):
        with pytest.raises(UserError, match="may not read files"):
            Task(entry, stored, stored_in=tmp_path)
    assert Task("GridWorld-v0", {"map": tmp_path / "mine"}, stored_in=tmp_path).kwargs["map"] == ["SG"]


def test_a_map_file_that_a_registration_names_is_read_in_too(tmp_path, monkeypatch):
    (tmp_path / "map.txt").write_text("S.G")
    spec = gym.envs.registration.EnvSpec(
        "Mine-v0", "envs.gridworld:GridWorld", kwargs={"map": str(tmp_path / "map.txt")}
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert Task("Mine-v0").kwargs == {"map": ["S.G"], "max_episode_steps": 100}
