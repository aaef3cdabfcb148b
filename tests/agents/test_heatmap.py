import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageColor

from agents.core.acting import BasePolicy, Decision
from agents.ppo import PPO
from agents.q_learning import QLearning
from agents.viewer.actions import BAR, LABEL, ROW, ActionRows
from agents.viewer.episodes import Player
from agents.viewer.frame import GAP, HEADER, SCENE, Composer
from agents.viewer.heatmap import AGENT, SCALE, HeatMap
from envs.spaces import ActionLayout
from envs.task import Task
from runkit import canvas
from tests.agents.helpers import python

UP, RIGHT, DOWN, LEFT = range(4)


class Table(BasePolicy):
    """The value of a state is its number, and the greedy actions are those given, over and over."""

    restore = blank = None

    def __init__(self, task, greedy):
        super().__init__(task.observations, task.actions)
        states, options = task.observations.space.n, task.actions.space.n
        self.q = np.arange(states)[:, None] - 1.0 * (np.arange(options) != np.resize(greedy, states)[:, None])

    def choose(self, inputs, rng):
        return np.where(inputs[1] if len(inputs) > 1 else True, self.q[inputs[0]], -np.inf).argmax(1)[:, None]

    def decide(self, inputs, rng):
        return Decision.from_values(self.choose(inputs, rng)[0], self.q[inputs[0][0]], self.mask_in(inputs))


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def player_of(env, greedy, heat_map=True, **kwargs):
    task = Task(env, kwargs, native=False)
    return Player(task, Table(task, greedy), heat_map)


def cell(player, moment, row, column):
    """A cell's pixels in the finished frame."""
    view, frame = HeatMap(moment.picture.survey, SCENE).view, np.asarray(Composer(player).compose(moment, ""), int)
    x, y = view.point(row, column)
    return frame[HEADER + y :, GAP + x :][: view.cell, : view.cell]


def colour(pixels):
    return np.median(pixels.reshape(-1, 3), axis=0).tolist()


def matching(pixels, colour):
    return (np.asarray(pixels) == ImageColor.getrgb(colour)).all(-1)


def direction(pixels):
    """An arrow's weight lies towards its head."""
    size = len(pixels)
    middle = pixels[size // 8 : size * 5 // 8, size // 4 : size * 3 // 4]
    ys, xs = np.nonzero(abs(middle - colour(pixels)).sum(-1) > 120)
    down, right = (axis.mean() - (axis.min() + axis.max()) / 2 for axis in (ys, xs))
    return ("down" if down > 0 else "up") if abs(down) > abs(right) else "right" if right > 0 else "left"


def test_values_are_colours_and_the_agent_moves_over_them():
    player = player_of("GridWorld-v0", [RIGHT], map="S....G#")
    moments = list(player.episode(0, 10))
    assert [colour(cell(player, moments[-1], 0, column)) for column in range(5)] == SCALE.tolist()
    for step, moment in enumerate(moments):
        assert [matching(cell(player, moment, 0, c), AGENT).any() for c in range(7)] == [c == step for c in range(7)]


@pytest.mark.parametrize(
    ("env", "kwargs", "expected"),
    [
        ("GridWorld-v0", {"map": ["S....", "....G"]}, "right down left up"),
        ("CliffWalking-v1", {}, "right down left up"),
        ("FrozenLake8x8-v1", {}, "down right up left"),
        ("FrozenLake-v1", {"desc": ["SFFFF", "FHFFG"]}, "down right up left"),
    ],
)
def test_arrows_point_where_the_greedy_action_goes(env, kwargs, expected):
    player = player_of(env, [0, 1, 2, 3], **kwargs)
    moment = next(player.episode(0, 1))
    assert [direction(cell(player, moment, 0, column)) for column in range(1, 5)] == expected.split()


def test_cells_where_no_policy_acts_are_off_the_scale():
    lake = next(player_of("FrozenLake-v1", [0]).episode(0, 1)).picture.survey
    assert np.flatnonzero(np.isnan(lake.values)).tolist() == [5, 7, 11, 12, 15]
    cliff = next(player_of("CliffWalking-v1", [0]).episode(0, 1)).picture.survey
    assert np.flatnonzero(np.isnan(cliff.values)).tolist() == list(range(37, 48))


def test_each_episode_shows_the_policy_as_it_then_is():
    player = player_of("GridWorld-v0", [UP], map="S..G")
    composer = Composer(player)
    before = composer.compose(next(player.episode(0, 1)), "")
    player.policy.q[:] = -player.policy.q
    moment = next(player.episode(0, 1))
    assert colour(cell(player, moment, 0, 2)) == SCALE[0].tolist() and direction(cell(player, moment, 0, 2)) == "right"
    assert composer.compose(moment, "") == Composer(player).compose(moment, "") != before


def test_taxi_shows_the_present_trip_with_legal_actions_only():
    player = player_of("Taxi-v4", [4])
    position, taxi = next(player.episode(0, 1)).picture, player.env.unwrapped
    row, column, passenger, destination = taxi.decode(taxi.s)
    survey, stand = position.survey, taxi.locs[passenger]
    assert (position.row, position.column) == (row, column)
    assert np.argwhere(survey.actions == 4).tolist() == [list(stand)]
    assert survey.values[stand] == taxi.encode(*stand, passenger, destination)
    assert survey.board.labels(survey.layer) == {stand: "passenger", taxi.locs[destination]: "destination"}
    assert survey.board.fences == [(0, 2), (1, 2), (3, 1), (3, 3), (4, 1), (4, 3)]


def test_a_critic_gives_the_values_of_a_policy_gradient_agent():
    agent = PPO("GridWorld-v0", env_kwargs={"map": "S..G"}, native=False, compile=False)
    agent.policy.value_scale.fill_(4)
    survey = next(Player(agent.task, agent.policy).episode(0, 1)).picture.survey
    decisions = [agent.policy.decide((np.array([state]),), None) for state in range(3)]
    assert survey.values[0, :3] == pytest.approx([decision.value for decision in decisions], abs=1e-5)
    assert survey.actions[0].tolist() == [*(decision.action[0] for decision in decisions), -1]


@pytest.mark.parametrize(("height", "width"), [(100, 100), (1, 900), (900, 1)])
def test_a_large_map_gets_a_close_up_that_follows_the_agent(height, width):
    cells = np.full((height, width), ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    player = player_of("GridWorld-v0", [RIGHT if width > 1 else DOWN], map=cells)
    composer, places = Composer(player), []
    for moment in player.episode(0, 60):
        agent = matching(composer.compose(moment, ""), AGENT)
        assert agent[:, 358:].sum() > 50  # in the close-up
        places.append(np.argwhere(agent[:, :352]).mean(0).sum())
    assert places[-1] > places[0] + 15


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gym.wrappers.TransformObservation(env, lambda state: 15 - state, None),
        lambda env: gym.wrappers.TransformAction(env, lambda action: 3 - action, None),
        lambda env: env.set_wrapper_attr("action_masks", lambda: [1, 1, 0, 0]) and env,
    ],
)
def test_a_grid_whose_meaning_is_changed_keeps_its_own_picture(wrap):
    player = player_of(lambda: wrap(gym.make("FrozenLake-v1", render_mode="rgb_array")), [0])
    assert next(player.episode(0, 1)).picture.shape == (256, 256, 3)


def test_the_heat_map_can_be_turned_off():
    assert next(player_of("FrozenLake-v1", [0], heat_map=False).episode(0, 1)).picture.shape == (256, 256, 3)


def bars(values, taken, mask, monkeypatch):
    """Where each row's bar starts and ends, and all the text."""
    words, stencil = [], canvas._stencil
    monkeypatch.setattr(canvas, "_stencil", lambda text, *style: words.append(text) or stencil(text, *style))
    sheet = canvas.Canvas(canvas.Image.new("RGB", (300, 200)))
    rows = ActionRows(ActionLayout(gym.spaces.Discrete(len(values))), [f"a{i}" for i in range(len(values))])
    rows.draw(sheet, 0, 20, Decision.from_values(np.array([taken]), np.array(values, float), np.array(mask, bool)))
    lit = (matching(sheet.image, canvas.BLUE) | matching(sheet.image, canvas.DIM_BLUE))[20::ROW, LABEL : LABEL + BAR]
    return [(xs[0], xs[-1] + 1) if len(xs := np.flatnonzero(line)) else None for line in lit[: len(values)]], words


def test_action_values_are_bars_from_zero(monkeypatch):
    spans, words = bars([-3, 10, 5, 99], 1, [1, 1, 1, 0], monkeypatch)
    assert spans == [(0, 30), (31, 130), (31, 80), None]  # ten pixels a unit, and a line at zero
    assert words == ["a0", "-3", "a1", "10", "a2", "5", "a3", "illegal"]


def test_each_of_several_choices_gets_a_column_for_each_legal_option():
    sheet, mask = canvas.Canvas(canvas.Image.new("RGB", (300, 200))), np.array([1, 1, 1, 0, 1, 1, 1], bool)
    decision = Decision.from_values(np.array([1, 0]), np.array([-5.0, 8, 8, 99, 2, -5, 0]), mask)
    ActionRows(ActionLayout(gym.spaces.MultiDiscrete([2, 5])), ["a", "b"]).draw(sheet, 0, 20, decision)
    taken, other = (matching(sheet.image, shade)[:, LABEL:] for shade in (canvas.BLUE, canvas.DIM_BLUE))
    assert (other[:31, 30].sum(), taken[:31, 100].sum(), taken[31:, 10].sum()) == (3, 16, 16)
    assert other[31:, 10:BAR:26].sum(0).tolist() == [0, 0, 10, 3, 8]


def test_a_table_trained_on_a_file_is_watched_and_scored_without_the_file_or_torch(tmp_path):
    (tmp_path / "map.txt").write_text("S.#\n..G")
    settings = {"env_kwargs": {"map": str(tmp_path / "map.txt")}, "steps": 5000, "render": True}
    QLearning("GridWorld-v0", out=tmp_path / "run", **settings).learn()
    (tmp_path / "map.txt").unlink()
    assert (tmp_path / "run/training.mp4").exists()
    for command, expected in (("watch", "return -3 in 3 steps"), ("evaluate", "-3 +/- 0")):
        done = python("-X", "importtime", "-m", f"agents.{command}", ".", "--episodes", 2, cwd=tmp_path / "run")
        assert expected in done.stdout and " torch\n" not in done.stderr and "pygame" not in done.stdout


def test_values_that_are_all_zero_or_not_finite_are_drawn(monkeypatch):
    assert bars([0, 0], 0, [1, 1], monkeypatch)[0] == [None, None]
    assert bars([np.nan, -np.inf, 2], 2, [1, 1, 1], monkeypatch)[1][1::2] == ["nan", "-inf", "2"]


def test_of_many_actions_the_one_taken_and_the_best_legal_ones_are_shown(monkeypatch):
    words = bars(range(100), 3, np.arange(100) < 90, monkeypatch)[1]
    assert words[::2] == ["a3", "a89", "a88", "a87", "a86", "a85", "and 94 more: 84 at best, 10 illegal"]
