import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from runkit.errors import UserError
from supervised.nets.attention import Attention, Cache, causal_mask, padding_mask
from supervised.nets.positions import GridPositions, LearnedPositions, SinusoidalPositions, rotate
from supervised.nets.transformer import Block

LENGTHS = torch.tensor([5, 2])
PADDED = torch.tensor([[0, 0, 0, 0, 0], [0, 0, 1, 1, 1]]).bool()  # torch's layers mark what is hidden
FUTURE = torch.ones(5, 5).triu(1).bool()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scrambled(module):
    for weights in module.parameters():
        nn.init.normal_(weights, std=0.4)
    return module


def copy_attention(ours, theirs):
    weights = (theirs.q_proj_weight, theirs.k_proj_weight, theirs.v_proj_weight)
    weights = weights if theirs.in_proj_weight is None else theirs.in_proj_weight.chunk(3)
    for layer, weight, bias in zip(
        (ours.query, ours.key, ours.value), weights, theirs.in_proj_bias.chunk(3), strict=True
    ):
        layer.load_state_dict({"weight": weight, "bias": bias})
    ours.output = theirs.out_proj


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_self_attention_matches_torch(causal, padded):
    ours, theirs, x = Attention(8, 2), scrambled(nn.MultiheadAttention(8, 2, batch_first=True)), torch.randn(2, 5, 8)
    copy_attention(ours, theirs)
    expected, _ = theirs(x, x, x, key_padding_mask=PADDED if padded else None, attn_mask=FUTURE if causal else None)
    assert_close(ours(x, mask=padding_mask(LENGTHS, 5) if padded else None, causal=causal), expected)


def test_cross_attention_matches_torch():
    ours = Attention(8, 4, context_size=6)
    theirs = scrambled(nn.MultiheadAttention(8, 4, kdim=6, vdim=6, batch_first=True))
    copy_attention(ours, theirs)
    x, context = torch.randn(2, 3, 8), torch.randn(2, 5, 6)
    assert_close(ours(x, context, mask=padding_mask(LENGTHS, 5)), theirs(x, context, context, PADDED)[0])


def test_grouped_heads_are_full_heads_with_repeated_keys_and_values():
    grouped, full, x = Attention(8, 4, kv_heads=2, rotary=True), Attention(8, 4, rotary=True), torch.randn(2, 5, 8)
    rows = [0, 1, 0, 1, 2, 3, 2, 3]
    full.load_state_dict({name: w[rows] if len(w) == 4 else w for name, w in grouped.state_dict().items()})
    assert_close(grouped(x, causal=True), full(x, causal=True))


@pytest.mark.parametrize("pre_norm", [False, True])
def test_the_block_matches_torchs_encoder_layer(pre_norm):
    theirs = scrambled(nn.TransformerEncoderLayer(8, 2, 32, 0, "gelu", batch_first=True, norm_first=pre_norm))
    ours, x = Block(8, 2, pre_norm=pre_norm), torch.randn(2, 5, 8)
    copy_attention(ours.attention, theirs.self_attn)
    ours.mlp[0], ours.mlp[2], ours.attention_norm, ours.mlp_norm = (
        theirs.linear1,
        theirs.linear2,
        theirs.norm1,
        theirs.norm2,
    )
    assert_close(ours(x, mask=padding_mask(LENGTHS, 5)), theirs(x, src_key_padding_mask=PADDED))


@pytest.mark.parametrize("pre_norm", [False, True])
def test_the_block_matches_torchs_decoder_layer(pre_norm):
    theirs = scrambled(nn.TransformerDecoderLayer(8, 2, 12, 0, "relu", batch_first=True, norm_first=pre_norm))
    ours = Block(8, 2, hidden=12, activation="relu", pre_norm=pre_norm, cross=True)
    copy_attention(ours.attention, theirs.self_attn)
    copy_attention(ours.cross_attention, theirs.multihead_attn)
    ours.mlp[0], ours.mlp[2] = theirs.linear1, theirs.linear2
    ours.attention_norm, ours.cross_norm, ours.mlp_norm = theirs.norm1, theirs.norm2, theirs.norm3
    x, context = torch.randn(2, 2, 5, 8)
    expected = theirs(x, context, tgt_mask=FUTURE, memory_key_padding_mask=PADDED)
    assert_close(ours(x, causal=True, context=context, context_mask=padding_mask(LENGTHS, 5)), expected)


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=6),
    st.fixed_dictionaries(
        {
            "rotary": st.booleans(),
            "pre_norm": st.booleans(),
            "kv_heads": st.sampled_from([1, 2, 4]),
            "norm": st.sampled_from(["layer", "rms"]),
        }
    ),
)
def test_a_cache_and_a_past_each_give_the_full_pass(pieces, options):
    block, x = scrambled(Block(16, 4, **options)).double(), torch.randn(2, sum(pieces), 16).double()
    expected, cache, start = block(x, causal=True), Cache(), 0
    for piece in x.split(pieces, 1):
        end = start + piece.shape[1]
        assert_close(block(piece, causal=True, cache=cache), expected[:, start:end])
        assert_close(block(piece, mask=causal_mask(end - start, end), past=x[:, :start]), expected[:, start:end])
        start = end


def test_the_cache_seldom_moves():
    cache, one = Cache(), torch.zeros(1, 1, 1, 2)
    held = [cache.extend(one, one)[0] for _ in range(1000)]
    assert len({keys.data_ptr() for keys in held}) <= 10


def test_a_query_that_sees_nothing_reads_zeros_and_has_finite_gradients():
    attention, x = Attention(8, 2, bias=False), torch.randn(2, 5, 8, requires_grad=True)
    y = attention(x, mask=padding_mask(torch.tensor([5, 0]), 5))
    y.sum().backward()
    assert y[0].all() and not y[1].any() and x.grad.isfinite().all()


def test_a_block_with_a_past_reads_no_value_and_stays_on_its_device():
    with torch.device("meta"):
        block, x, past, mask = Block(8, 2, rotary=True), torch.ones(2, 3, 8), torch.ones(2, 4, 8), torch.ones(2, 3, 7)
    assert block(x, mask=mask.bool(), past=past).shape == x.shape


def test_dropout_acts_in_training_alone():
    for layer in (Block(8, 2, dropout=0.5), Attention(8, 2, dropout=0.5)):
        x = torch.randn(2, 5, 8)
        assert not layer(x).equal(layer(x))
        assert layer.eval()(x).equal(layer(x))


def test_rotary_positions_by_hand():
    """With 4 features, the pair (0, 2) turns 1 radian a step and the pair (1, 3) turns 0.01."""
    c, s, slow_c, slow_s = math.cos(2), math.sin(2), math.cos(0.02), math.sin(0.02)
    expected = [c - 3 * s, 2 * slow_c - 4 * slow_s, s + 3 * c, 2 * slow_s + 4 * slow_c]
    assert_close(rotate(torch.tensor([[1.0, 2, 3, 4]]), start=2), torch.tensor([expected]))


def test_rotary_attention_depends_on_order_and_not_on_the_offset():
    block, x = scrambled(Block(8, 2, rotary=True)), torch.randn(1, 3, 8)
    shifted = block(x, past=torch.randn(1, 9, 8), mask=(torch.arange(12) >= 9)[None, None])
    assert_close(shifted, block(x))
    assert not torch.allclose(block(x.flip(1)).flip(1), block(x), atol=1e-3)


def test_sinusoids_by_hand():
    expected = [[math.sin(t), math.cos(t), math.sin(t / 100), math.cos(t / 100)] for t in (3, 4)]
    assert_close(SinusoidalPositions()(torch.ones(1, 2, 4), start=3), 1 + torch.tensor([expected]))
    assert SinusoidalPositions()(torch.zeros(1, 1, 3)).tolist() == [[[0, 1, 0]]]


def test_learned_positions():
    line, grid = LearnedPositions(5, 4), GridPositions(2, 3, 4)
    assert_close(line(torch.zeros(1, 2, 4), start=3)[0], line.table[3:])
    assert_close(grid(torch.zeros(1, 6, 4))[0, 3], grid.rows[1, 0] + grid.columns[0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: Attention(8, 3), "among 3 heads"),
        (lambda x: Attention(8, 4, kv_heads=3), "3 key-value heads"),
        (lambda x: Attention(6, 2, rotary=True), "even size"),
        (lambda x: Attention(8, 2)(x, mask=torch.ones(2, 2, 2)), "boolean"),
        (lambda x: Attention(8, 2)(x, mask=torch.ones(2, 2).bool()), "batch, queries, keys"),
        (lambda x: Block(8, 2)(x, context=x), "cross=True"),
        (lambda x: Block(8, 2, cross=True)(x), "cross=True"),
        (lambda x: Block(8, 2, norm="batch"), "layer or rms"),
        (lambda x: LearnedPositions(2, 8)(x, start=1), "knows 2 positions"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake(torch.zeros(2, 2, 8))
