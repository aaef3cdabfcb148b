import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from supervised.nets.contrastive import contrastive_loss


def by_definition(first, second, temperature, own_side):
    unit = [[row / np.linalg.norm(row) for row in side] for side in (first, second)]
    losses = []
    for side in (0, 1):
        for i, anchor in enumerate(unit[side]):
            rivals = unit[1 - side] + [row for j, row in enumerate(unit[side]) if own_side and j != i]
            weights = [math.exp(anchor @ rival / temperature) for rival in rivals]
            losses.append(-math.log(weights[i] / sum(weights)))
    return np.mean(losses)


@pytest.mark.parametrize(("own_side", "rivals"), [(False, 1), (True, 2)])
def test_two_pairs_at_right_angles(own_side, rivals):
    loss, accuracy = contrastive_loss(torch.eye(2), 3 * torch.eye(2), 0.5, own_side=own_side)
    assert float(loss) == pytest.approx(math.log(1 + rivals / math.e**2))
    assert accuracy == 1
    assert contrastive_loss(torch.eye(2), torch.eye(2).flip(0), 0.5, own_side=own_side)[1] == 0


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.floats(0.05, 2), st.booleans())
def test_it_follows_the_definition(count, temperature, own_side):
    pair = np.random.default_rng(count).normal(size=(2, count, 4))
    loss, _ = contrastive_loss(*torch.tensor(pair), temperature, own_side=own_side)
    assert float(loss) == pytest.approx(by_definition(*pair, temperature, own_side), abs=1e-9)


def test_a_temperature_can_be_learned():
    temperature = torch.tensor(1.0, requires_grad=True)
    contrastive_loss(torch.eye(2), torch.eye(2), temperature, own_side=True)[0].backward()
    assert float(temperature.grad) == pytest.approx(2 / (2 + math.e))
