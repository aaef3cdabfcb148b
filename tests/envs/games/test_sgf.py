import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import sgf, sgf_moves

from envs.games.catalogue import make_game
from envs.games.go import make_go
from envs.games.handicap import handicap_moves
from envs.games.position import Position
from envs.games.sgf import read_records, to_sgf
from runkit.errors import UserError

GO = make_game("go7")
PLAIN = "(;GM[1]FF[4]SZ[7];B[dd];W[ce];B[];W[ga])"


def read(tmp_path, text, game=GO):
    (tmp_path / "a.sgf").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_records(tmp_path / "a.sgf", game)


def turns(record, game=GO):
    states, moves = record.replay(game)
    return [f"{'BW'[game.mover(state)]} {game.moves[move]}" for state, move in zip(states, moves, strict=True)]


def stones(record, colour):
    return {GO.moves[i] for i in np.flatnonzero(Position(GO, record.replay(GO)[0][0]).cells == colour)}


def random_game(game, seed):
    position, rng = Position.start(game), np.random.default_rng(seed)
    while not position.over:
        position = position.play(rng.choice(np.flatnonzero(position.legal)))
    return position


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("[]", "[tt]"),
        "\ufeff" + PLAIN.replace(";", "\r\n;"),
        "From: a friend (by mail)\n\n" + PLAIN + "\n-- \nbye :)",
        "(;GaMe[1]SiZe[7];Black[dd];White[ce];Black[tt];White[ga])",
        "(SZ[7:7];B[DD];W[ce\r\n];B[ ];W[ga])",
        "(;SZ[7]C[a (;trap\\] B[aa\\])];B[dd](;W[ce];B[](;W[ga])(;W[aa]))(;W[bb]))",
        "(;CA[Shift_JIS]SZ[7]PB[表]PW[ゾ];B[dd];W[ce];B[];W[ga])".encode("shift_jis"),  # they end in \ and ]
        "(;CA[no-such]SZ[7]PB[José];B[dd];W[ce];B[];W[ga])".encode("latin-1"),
    ],
)
def test_spellings_of_one_game(tmp_path, text):
    found = read(tmp_path, text)
    assert [turns(record) for record in found.records] == [["B D4", "W C3", "B pass", "W G7"]]
    assert not found.skipped


def test_states_come_before_their_moves(tmp_path):
    states, moves = read(tmp_path, PLAIN).records[0].replay(GO)
    assert states.dtype == moves.dtype == np.int64
    assert np.array_equal(states, [Position.start(GO).play(*moves[:i]).state for i in range(4)])


def test_setup_stones_are_not_moves(tmp_path):
    (record,) = read(tmp_path, "(;SZ[7]AB[aa:bb]AW[gg];AE[bb];W[dd];B[cc])").records
    assert turns(record) == ["W D4", "B C5"]
    assert (stones(record, 0), stones(record, 1)) == ({"A7", "B7", "A6"}, {"G1"})


def test_a_handicap_without_stones_is_the_fixed_one(tmp_path):
    assert stones(read(tmp_path, "(;SZ[7]HA[3];W[dd])").records[0], 0) == {"C3", "E5", "C5"}
    assert turns(read(tmp_path, "(;SZ[7]HA[2];B[cc];B[ee];W[dd])").records[0]) == ["B C5", "B E3", "W D4"]


@pytest.mark.parametrize(
    ("count", "points"), [(2, "D4 Q16"), (5, "D4 Q16 D16 Q4 K10"), (8, "D4 Q16 D16 Q4 D10 Q10 K4 K16")]
)
def test_fixed_handicaps(count, points):
    assert [make_go(19, 0).moves[move] for move in handicap_moves(19, count)] == points.split()


def test_play_may_go_on_after_two_passes(tmp_path):
    assert turns(read(tmp_path, "(;SZ[7];B[];W[];B[dd])").records[0]) == ["B pass", "W pass", "B D4"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(;SZ[9];B[dd])", "size is 9"),
        ("(;B[dd])", "size is 19"),
        ("(;GM[2]SZ[7];B[dd])", "not Go"),
        ("(;SZ[7];B[dd];W[dd])", "illegal move 2"),
        ("(;SZ[7]AB[ba][ab];W[aa])", "illegal move 1"),
        ("(;SZ[7];B[hh])", "not on the board"),
        ("(;SZ[7];B;W[aa])", "damaged"),
        ("(;SZ[7];B[dd];W[a", "damaged"),
        ("(;SZ[7];B[dd];AW[aa];W[bb])", "after move 1"),
        ("(;SZ[7]AB[dd])", "no moves"),
    ],
)
def test_a_bad_game_is_named_and_spares_the_others(tmp_path, text, reason):
    found = read(tmp_path, PLAIN + text)
    (line,) = found.skipped
    assert len(found.records) == 1 and "a.sgf, game 2" in line and reason in line
    with pytest.raises(UserError, match=reason):
        read(tmp_path, text)


def test_folders(tmp_path):
    with pytest.raises(UserError, match=r"no \.sgf file"):
        read_records(tmp_path, GO)
    with pytest.raises(UserError, match="no file or folder"):
        read_records(tmp_path / "missing", GO)
    (tmp_path / "deep.sgf").mkdir()
    for name, text in {"deep.sgf/B.SGF": PLAIN * 2, "a.sgf": PLAIN, "notes.txt": PLAIN, "empty.sgf": ""}.items():
        (tmp_path / name).write_text(text)
    found = read_records(tmp_path, GO)
    assert len(found.records) == 3 and len(found.skipped) == 1


@given(st.integers(0, len(PLAIN)), st.binary(max_size=4), st.integers(0, 3))
def test_damage_is_never_a_crash(tmp_path_factory, at, junk, cut):
    text = PLAIN.encode()
    found = read(tmp_path_factory.mktemp("sgf"), text + text[:at] + junk + text[at + cut :])
    assert len(found.records[0].moves) == 4


@pytest.mark.parametrize("name", ["go5", "go7", "connect4", "tictactoe"])
def test_written_games_read_back(tmp_path, name):
    game = make_game(name)
    ends = [random_game(game, seed) for seed in range(5)]
    found = read(tmp_path, "".join(to_sgf(game, end.moves, ["a", "b"]) for end in ends), game)
    assert [tuple(record.moves) for record in found.records] == [end.moves for end in ends]
    assert all(np.array_equal(r.final_state(game), end.state) for r, end in zip(found.records, ends, strict=True))
    with pytest.raises(UserError, match="no usable record"):
        read_records(tmp_path, make_game("go9"))


@pytest.mark.parametrize("seed", range(5))
def test_sgfmill_agrees_with_what_we_write(seed):
    names = ["x];B[aa]\\", "李世乭"]
    theirs = sgf.Sgf_game.from_bytes(to_sgf(GO, random_game(GO, seed).moves, names).encode())
    board, moves = sgf_moves.get_setup_and_moves(theirs)
    for colour, point in moves:
        if point:
            board.play(*point, colour)
    lead = board.area_score() - theirs.get_komi()
    assert [theirs.get_player_name(colour) for colour in "bw"] == names
    assert theirs.get_root().get("RE") == (f"{'BW'[lead < 0]}+{abs(lead):g}" if lead else "0")


def test_a_game_that_is_cut_off_spares_those_after_it_and_each_has_its_own_charset(tmp_path):
    good = "(;PB[\u8868]CA[{}]SZ[7];B[dd](;W[cc];AE[cc])(;W[ee]))"
    games = [good.format("UTF-8").encode(), b"(;SZ[7];B[dd];W[cc]", good.format("Shift_JIS").encode("shift_jis") * 5]
    (tmp_path / "many.sgf").write_bytes(b"".join(games))
    found = read_records(tmp_path, make_game("go7"))
    assert [len(record.moves) for record in found.records] == [2] * 6 and len(found.skipped) == 1
