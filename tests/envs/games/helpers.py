import numpy as np

from envs.games.position import Position


def random_move(position, rng):
    """Any legal move. In Go a pass is seldom answered with another, so that games grow long enough to repeat."""
    legal = np.flatnonzero(position.legal)
    would_end = position.moves and position.game.moves[position.moves[-1]] == "pass"
    return rng.choice(legal[:-1] if would_end and len(legal) > 1 and rng.random() < 0.8 else legal)


def random_game(game, seed):
    rng, positions = np.random.default_rng(seed), [Position.start(game)]
    while not positions[-1].over:
        positions.append(positions[-1].play(random_move(positions[-1], rng)))
    return positions
