"""A duel on a text board."""

import sys

import numpy as np

from agents.games.duel import Duel
from agents.games.opinions import opinions
from envs.games.position import IllegalMove
from envs.games.text import board_text, symbols

HINTS, MOVES_LISTED = 7, 20
HELP = """Type a move by its name, or:
  undo     take back your last move
  hint     show the search's visits and win probability for its best moves
  level N  change the computer's strength; alone, list the levels
  swap     change sides
  new      start again
  quit"""


def play_in_terminal(duel: Duel) -> None:
    """Until `quit` or the end of the input."""
    print(HELP)
    if duel.advice():
        print(duel.advice())
    shown = None
    while True:
        while duel.computers_turn:
            print(f"The computer plays {duel.game.moves[duel.reply()]}.")
        if shown is not duel.position:
            shown = duel.position
            print(f"\n{board_text(shown)}\n")
            if shown.over:
                print(f"{duel.verdict()} {duel.advice()}".strip())
            elif duel.game.layout == "other":
                print(f"You can play {_legal_moves(duel)}.")
        print(_prompt(duel), end="", flush=True)
        line = sys.stdin.readline()
        if not line or not sys.stdin.isatty():
            print(line.strip())
        if not line or not _obey(duel, line.strip()):
            return


def _prompt(duel: Duel) -> str:
    if duel.position.over:
        return "new, undo or quit> "
    name, symbol = duel.game.players[duel.person], symbols(duel.game)[duel.person]
    return f"{name}{f' ({symbol})' * (symbol != name)} to move> "


def _obey(duel: Duel, line: str) -> bool:
    """False: quit. A legal move comes before a command of the same name."""
    try:
        duel.play(line)
        return True
    except IllegalMove as error:
        complaint = str(error)
    match line.lower().split():
        case ["quit" | "q" | "exit"]:
            return False
        case ["undo"] if duel.can_undo:
            duel.undo()
        case ["undo"]:
            print("You have made no move to take back.")
        case ["new"] | ["new", "game"]:
            duel.restart()
        case ["swap"]:
            duel.swap()
        case ["level", *choice]:
            _choose_level(duel, " ".join(choice))
        case ["help" | "?"]:
            print(HELP)
        case []:
            pass
        case _ if duel.position.over:
            print("The game is over.")
        case ["hint"]:
            _hint(duel)
        case _:
            print(f"{complaint} You can play {_legal_moves(duel)}, or type help.")
    return True


def _choose_level(duel: Duel, choice: str) -> None:
    for number, level in enumerate(duel.levels, 1):
        if choice in (str(number), level.name):
            duel.set_level(number)
            break
    else:
        print("The levels are " + ", ".join(f"{n} ({level.name})" for n, level in enumerate(duel.levels, 1)) + ".")
    print(f"The computer plays at level {duel.levels.index(duel.level) + 1} ({duel.level.name}).")


def _hint(duel: Duel) -> None:
    width = max(map(len, (*duel.game.moves, "move")))
    print(f"{'move':>{width}}   win     visits")
    for move, visits, chance in opinions(duel.conclude())[:HINTS]:
        print(f"{duel.game.moves[move]:>{width}}  {chance:4.0%}  {visits:9,}")


def _legal_moves(duel: Duel) -> str:
    names = [duel.game.moves[move] for move in np.flatnonzero(duel.position.legal)]
    if len(names) > MOVES_LISTED and duel.game.layout != "other":
        names[4:-2] = ["..."]
    return ", ".join(names)
