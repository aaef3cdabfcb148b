import subprocess
import sys

import pytest

from runkit.errors import UserError
from supervised.describe import Config, describe, read_shape


def lines(capsys, *arguments):
    describe(Config(*arguments))
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_the_command_is_listed_and_describes_the_atari_network(tmp_path):
    def output(*words):
        return " ".join(subprocess.check_output([sys.executable, "-m", *words], cwd=tmp_path, text=True).split())

    assert "python -m supervised.describe" in output("supervised")
    table = output("supervised.describe", "--model", "atari", "--input", "4x84x84")
    assert "Conv2d 4x4 stride 2x2 64x9x9 32,832 20x20" in table
    assert "Linear 512 1,606,144 whole input" in table
    assert "Total: 1,684,128 parameters" in table


def test_resnet18_sees_435_pixels_before_it_pools(capsys):
    last_block, pool = lines(capsys, "resnet", "3x224x224")[-5:-3]
    assert last_block.endswith("Residual 512x7x7 435x435") and pool.endswith("512x1x1 whole input")


def test_a_vit_sees_a_patch_until_attention(capsys):
    table = lines(capsys, "vit", "3x64x64", {"depth": 1})
    assert "blocks.0.attention_norm LayerNorm 17x64 128 16x16" in table
    assert "blocks.0.attention Attention 17x64 16,640 whole input" in table


def test_an_mlp_flattens_its_input(capsys):
    assert "0 Linear 10 7,850 whole input" in lines(capsys, "MLP", "28x28", {"hidden": [10], "norm": "batch"})


@pytest.mark.parametrize(
    "text", ["3X64x48", "3\N{MULTIPLICATION SIGN}64\N{MULTIPLICATION SIGN}48", "(3, 64, 48)", "3 x 64 48"]
)
def test_shapes_as_people_type_them(text):
    assert read_shape(text) == (3, 64, 48)


@pytest.mark.parametrize(
    ("text", "message"),
    [("64x48", "1x64x48"), ("64x48x3", "3x64x48"), ("1x3x8x8", "3x64x64"), ("3x0x8", "positive"), ("", "positive")],
)
def test_a_wrong_shape_gets_advice(text, message):
    with pytest.raises(UserError, match=message):
        describe(Config("resnet", text))
