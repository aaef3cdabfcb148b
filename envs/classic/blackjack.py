"""Blackjack-v1 as a transition table. Its deck is endless, so a hand's total and its usable ace say all that matters.

One thing more is kept in the state and not shown: whether the player's 21 is a natural, made of the first two cards.
"""

import functools
import itertools
from collections import defaultdict

import numpy as np

from envs.tables import Outcome, TransitionTable

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}  # an ace is 1
Hand = tuple[int, bool, bool]  # its total, whether an ace counts as 11 in that, and whether it is a natural
NATURAL: Hand = (21, True, True)
HANDS = [
    NATURAL,
    *((total, False, False) for total in range(4, 32)),
    *((total, True, False) for total in range(12, 22)),
]


def with_card(hand: Hand, card: int) -> Hand:
    total = hand[0] - 10 * hand[1] + card
    usable = (hand[1] or card == 1) and total <= 11
    return total + 10 * usable, usable, False


def dealt(one: int, other: int) -> Hand:
    return NATURAL if {one, other} == {1, 10} else with_card(with_card((0, False, False), one), other)


@functools.cache
def played_out(hand: Hand) -> dict[Hand, float]:
    """The chance of each hand that the dealer may end with, hitting below 17."""
    if hand[0] >= 17:
        return {hand: 1.0}
    chances: dict[Hand, float] = defaultdict(float)
    for card, chance in CARDS.items():
        for last, share in played_out(with_card(hand, card)).items():
            chances[last] += chance * share
    return chances


def winnings(player: Hand, dealer: Hand, natural: bool, sab: bool) -> float:
    """`sab`, Sutton and Barto's rule: a natural beats any other 21. Otherwise `natural` pays 1.5 when one wins."""
    if sab and player == NATURAL and dealer != NATURAL:
        return 1.0
    result = 1.0 if dealer[0] > 21 else float(np.sign(player[0] - dealer[0]))
    return 1.5 if natural and not sab and player == NATURAL and result == 1 else result


@functools.cache
def table(natural: bool, sab: bool) -> TransitionTable:
    states = {state: index for index, state in enumerate(itertools.product(HANDS, CARDS))}
    pairs: list[list[Outcome]] = []
    for (hand, shown), here in states.items():
        if hand[0] > 21:  # seen only as an episode's last observation
            pairs += [[(1.0, here, 0.0, True)]] * 2
            continue
        results: dict[float, float] = defaultdict(float)
        for hidden, chance in CARDS.items():
            for dealer, share in played_out(dealt(shown, hidden)).items():
                results[winnings(hand, dealer, natural, sab)] += chance * share
        drawn = [(chance, with_card(hand, card)) for card, chance in CARDS.items()]
        stick = [(chance, here, reward, True) for reward, chance in results.items()]
        hit = [(chance, states[new, shown], -1.0 if new[0] > 21 else 0.0, new[0] > 21) for chance, new in drawn]
        pairs += [stick, hit]

    start = np.zeros(len(states))
    for one, other, shown in itertools.product(CARDS, repeat=3):
        start[states[dealt(one, other), shown]] += CARDS[one] * CARDS[other] * CARDS[shown]
    observations = np.array([(total, shown, usable) for (total, usable, _), shown in states])
    return TransitionTable.of(pairs, tuple(observations.T.copy()), start, None)
