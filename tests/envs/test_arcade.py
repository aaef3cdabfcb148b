"""The rules of the three games, from positions worked out by hand, and what is seen of them."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.arcade import breakout, catch, paddle, snake
from envs.arcade.board import BACKGROUND
from envs.own import ARCADE
from envs.task import Task

LEFT, STAY, RIGHT = range(3)
NORTH, EAST, SOUTH, WEST = range(4)


def made(id, seed=0, **kwargs):
    env = gym.make(id, **kwargs).unwrapped
    env.reset(seed=seed)
    return env


def cells(env, plane):
    planes = env.rules.observation(env.state)
    return [tuple(cell) for cell in np.argwhere(planes[..., env.planes.index(plane)]).tolist()]


def catch_at(ball, left, **kwargs):
    env = made("Catch-v0", **kwargs)
    env.state[:] = 0
    paddle.place(env.state, left, 3)
    env.state[catch.BALL_AT], env.state[10 * ball[0] + ball[1]] = 10 * ball[0] + ball[1], paddle.BALL
    return env


def breakout_at(trail, ball, left=4, bricks=(), seed=0):
    """A brick is named by the cell of its left half."""
    env = made("MiniBreakout-v0", seed)
    env.state[:] = 0
    paddle.place(env.state, left, 2)
    breakout.place_ball(env.state, 10 * ball[0] + ball[1], 10 * trail[0] + trail[1])
    for row, column in bricks:
        env.state[10 * row + column : 10 * row + column + 2] = breakout.BRICK + 2 * (row - 1) + np.arange(2)
    env.state[breakout.BRICKS_LEFT] = len(bricks)
    return env


def snake_at(path, fruit=(9, 9), seed=0):
    """`path` runs from the tail to the head."""
    env, places = made("Snake-v0", seed), [10 * row + column for row, column in path]
    ways = [(-10, 1, 10, -1).index(move) for move in np.diff(places)]
    env.state[:] = 0
    env.state[places] = [*(snake.BODY + way for way in ways), snake.HEAD + ways[-1]]
    env.state[10 * fruit[0] + fruit[1]] = snake.FRUIT
    env.state[[snake.HEAD_AT, snake.TAIL_AT, snake.LENGTH]] = places[-1], places[0], len(places)
    return env


def towards(env, column):
    covered = [place for _, place in cells(env, "paddle")]
    return LEFT if column < covered[0] else RIGHT if column > covered[-1] else STAY


def good_action(env):
    """From the planes alone. Snake keeps to a cycle through every cell once it has joined it."""
    if "ball" in env.planes:
        return towards(env, cells(env, "ball")[0][1])
    ((row, column),) = cells(env, "head")
    if column == 0:
        return NORTH if row else EAST
    if row % 2:
        return WEST if column > 1 or row == 9 else SOUTH
    return EAST if column < 9 else SOUTH


def history(id, seed, slips):
    """The environment after the reset and each step of an episode of good play, with other actions at `slips`."""
    env = made(id, seed)
    yield env
    for t in range(120):
        over = env.step(slips[t] % env.action_space.n if t in slips else good_action(env))[2]
        yield env
        if over:
            return


EPISODES = given(seed=st.integers(0, 999), slips=st.dictionaries(st.integers(0, 119), st.integers(0, 11), max_size=20))


@pytest.mark.parametrize(
    ("ball", "left", "action", "after", "ends", "reward", "over"),
    [
        ((0, 4), 2, RIGHT, (1, 4), (3, 5), 0, False),
        ((3, 4), 0, LEFT, (4, 4), (0, 2), 0, False),
        ((3, 4), 7, RIGHT, (4, 4), (7, 9), 0, False),
        ((8, 5), 2, RIGHT, (8, 5), (3, 5), 1, True),
        ((8, 5), 2, STAY, (9, 5), (2, 4), -1, True),
        ((8, 2), 2, RIGHT, (9, 2), (3, 5), -1, True),
    ],
)
def test_catch_step(ball, left, action, after, ends, reward, over):
    env = catch_at(ball, left)
    assert env.step(action)[1:3] == (reward, over)
    assert cells(env, "ball") == [after]
    assert cells(env, "paddle") == [(9, column) for column in range(ends[0], ends[1] + 1)]


def test_every_ball_can_be_caught():
    env, starts = made("Catch-v0"), set()
    for _ in range(800):
        env.reset()
        starts.add((cells(env, "ball")[0], cells(env, "paddle")[0]))
        assert [env.step(good_action(env))[1:3] for _ in range(9)] == [(0, False)] * 8 + [(1, True)]
    assert len(starts) == 10 * 8


@pytest.mark.parametrize(
    ("trail", "ball", "bricks", "after", "broken"),
    [
        ((6, 3), (5, 4), [], (4, 5), None),
        ((6, 8), (5, 9), [], (4, 8), None),  # a side wall
        ((1, 3), (0, 4), [], (1, 5), None),  # the ceiling
        ((1, 1), (0, 0), [], (1, 1), None),  # a corner
        ((5, 3), (4, 4), [(3, 4), (3, 6)], (5, 5), (3, 4)),  # a brick from below
        ((1, 1), (2, 2), [(3, 2)], (1, 3), (3, 2)),  # from above
        ((5, 1), (4, 0), [(3, 0)], (5, 1), (3, 0)),  # straight after a wall
        ((3, 2), (2, 3), [(1, 4), (3, 4)], (3, 2), (1, 4)),  # between two bricks
        ((1, 2), (0, 3), [(1, 4)], (1, 2), (1, 4)),  # between a brick and the ceiling
    ],
)
def test_breakout_flight(trail, ball, bricks, after, broken):
    env = breakout_at(trail, ball, bricks=bricks)
    assert env.step(STAY)[1:3] == (broken is not None, False)
    assert (cells(env, "ball"), cells(env, "trail")) == ([after], [ball])
    assert cells(env, "brick") == [(r, c + half) for r, c in bricks if (r, c) != broken for half in (0, 1)]


@pytest.mark.parametrize(("column", "rightwards"), [(3, 0.25), (4, 0.25), (5, 0.75)])
def test_the_half_of_the_paddle_aims_the_ball(column, rightwards):
    env, landings = breakout_at((7, column - 1), (8, column), left=3, bricks=[(1, 0)]), []
    before = env.state.copy()
    for _ in range(1000):
        env.state[:] = before
        assert env.step(RIGHT)[1:3] == (0, False)  # to columns 4 and 5
        landings += cells(env, "ball")
    assert set(landings) == {(7, column - 1), (7, column + 1)}
    assert landings.count((7, column + 1)) / 1000 == pytest.approx(rightwards, abs=0.05)


@pytest.mark.parametrize("column", [2, 6])
def test_a_missed_ball_ends_breakout(column):
    env = breakout_at((7, column - 1), (8, column), left=4)
    assert env.step(STAY)[1:3] == (0, True)
    assert cells(env, "ball") == [(9, column + 1)]


def test_the_wall_returns_at_the_paddle():
    env, counts = breakout_at((5, 1), (4, 2), left=6, bricks=[(3, 2)]), []
    for _ in range(5):
        env.step(STAY)
        counts.append(len(cells(env, "brick")))
    assert counts == [0, 0, 0, 0, 30]


@pytest.mark.parametrize("lead", [0, 1])
def test_no_way_of_returning_the_ball_loops_without_bricks(lead):
    """With a lead the paddle's corner sends the ball back along its own path, which is the worst case."""
    envs, total = Task("MiniBreakout-v0", {"max_episode_steps": -1}).batch(64), np.zeros(64)
    envs.reset(0)
    for _ in range(5000):
        ball, trail, left = envs.state[:, [breakout.BALL_AT, breakout.TRAIL_AT, paddle.LEFT_END]].T % 10
        aim = ball + lead * (ball - trail)
        step = envs.step((1 + (aim > left + 1) - (aim < left))[:, None])
        total += step.reward
        assert not step.terminated.any()
    assert total.min() > 3 * 15


@EPISODES
def test_breakout_invariants(seed, slips):
    for env in history("MiniBreakout-v0", seed, slips):
        (ball,), (trail,) = cells(env, "ball"), cells(env, "trail")
        assert np.abs(np.subtract(ball, trail)).tolist() == [1, 1]
        assert len(cells(env, "paddle")) == 2
        assert (len(cells(env, "brick")) / 2 + env.score) % 15 == 0
        assert env.over == (ball[0] == 9)


@pytest.mark.parametrize(("action", "head"), [(NORTH, (3, 4)), (EAST, (4, 5)), (SOUTH, (5, 4)), (WEST, (4, 5))])
def test_snake_turns_but_never_back(action, head):
    env = snake_at([(4, 2), (4, 3), (4, 4)])
    assert env.step(action)[1:3] == (0, False)
    assert (cells(env, "head"), cells(env, "body"), cells(env, "fruit")) == ([head], [(4, 3), (4, 4)], [(9, 9)])


def test_snake_grows_and_the_fruit_moves_to_any_empty_cell():
    env, fruits = snake_at([(4, 2), (4, 3), (4, 4)], fruit=(3, 4)), set()
    before = env.state.copy()
    for _ in range(1500):
        env.state[:] = before
        assert env.step(NORTH)[1:3] == (1, False)
        fruits.update(cells(env, "fruit"))
    assert (cells(env, "right"), cells(env, "up")) == ([(4, 2), (4, 3)], [(3, 4), (4, 4)])
    assert len(fruits) == 96


@pytest.mark.parametrize(
    ("path", "action", "over"),
    [
        ([(0, 2), (0, 3), (0, 4)], NORTH, True),
        ([(9, 2), (9, 3), (9, 4)], SOUTH, True),
        ([(4, 7), (4, 8), (4, 9)], EAST, True),
        ([(4, 2), (4, 1), (4, 0)], WEST, True),
        ([(4, 3), (4, 4), (4, 5), (5, 5), (5, 4)], NORTH, True),
        ([(4, 4), (4, 5), (5, 5), (5, 4)], NORTH, False),  # the tail leaves in time
    ],
)
def test_snake_collisions(path, action, over):
    env = snake_at(path)
    assert env.step(action)[1:3] == (0, over)
    assert sorted(cells(env, "head") + cells(env, "body")) == sorted(path)


def test_a_snake_that_fills_the_board_has_won():
    env = snake_at([(0, 0), (0, 1), (0, 2)])
    while not env.step(good_action(env))[2]:
        pass
    assert (env.score, len(cells(env, "body")), cells(env, "fruit")) == (97, 99, [])
    assert env.describe().endswith("fills the board.")


@EPISODES
def test_the_snake_is_one_chain_from_tail_to_head(seed, slips):
    moves = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
    for env in history("Snake-v0", seed, slips):
        (head,) = cells(env, "head")
        ahead = {(r, c): (r + dr, c + dc) for way, (dr, dc) in moves.items() for r, c in cells(env, way)}
        (cell,), length = ahead.keys() - {ahead[cell] for cell in cells(env, "body")}, 1
        while cell != head:
            cell, length = ahead[cell], length + 1
        assert length == len(ahead) == 3 + env.score
        assert len(cells(env, "fruit")) == 1


@pytest.mark.parametrize("id", ARCADE)
def test_one_frame_tells_the_whole_state(id):
    by_planes, by_pixels = {}, {}
    for seed in range(25):
        for env in history(id, seed, {seed % 7: seed}):
            state = env.state.tobytes()
            assert by_planes.setdefault(env.rules.observation(env.state).tobytes(), state) == state
            assert by_pixels.setdefault(env.pixels().tobytes(), state) == state
    assert len(by_planes) == len(by_pixels) > 100


@pytest.mark.parametrize("id", ARCADE)
def test_objects_are_exactly_what_is_drawn(id):
    for env in (env for seed in range(3) for env in history(id, seed, {40: seed, 41: seed})):
        objects, picture = env.objects(), env.pixels()
        assert np.array_equal(sum(thing.mask.astype(int) for thing in objects), (picture != BACKGROUND).any(axis=2))
        for name, box, mask in objects:
            rows, columns = np.nonzero(mask)
            assert box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
            assert set(zip((rows - 2) // 6, (columns - 2) // 6, strict=True)) <= set(cells(env, name))


def test_labels_by_hand():
    env = catch_at((0, 7), 0, observation="pixels", labels=True)
    obs, *_, info = env.step(STAY)
    assert [thing[:2] for thing in info["objects"]] == [("paddle", (2, 56, 20, 60)), ("ball", (44, 8, 50, 14))]
    assert info["description"] == "The ball is at the top right and the paddle is on the left."
    assert (obs[info["objects"][1].mask] == 255).all()
    assert made("Catch-v0").step(STAY)[4] == {}

    env = breakout_at((6, 3), (5, 4), left=8, bricks=[(1, 0), (1, 2)])
    assert [box for name, box, _ in env.objects() if name == "brick"] == [(3, 9, 13, 13), (15, 9, 25, 13)]
    said = "The ball is at the centre moving up and right, the paddle is on the right and 2 bricks remain."
    assert env.describe() == said

    env = snake_at([(4, 2), (4, 1), (4, 0)])
    assert [thing.name for thing in env.objects()] == ["head", "body", "fruit"]
    assert env.describe() == "A snake of length 3 is at the left heading left and the fruit is at the bottom right."
