"""The transformer block: an encoder's, a decoder's and a memory's."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from runkit.errors import UserError
from supervised.nets.attention import Attention, Cache
from supervised.nets.layers import ACTIVATIONS, NORMS, Activation
from supervised.nets.positions import BASE


class Block(nn.Module):
    """Self attention, cross attention if `cross`, then an MLP. Each adds its result to [B, T, size]."""

    def __init__(
        self,
        size: int,
        heads: int,
        *,
        kv_heads: int | None = None,
        hidden: int | None = None,
        activation: Activation = "gelu",
        norm: Literal["layer", "rms"] = "layer",
        pre_norm: bool = True,
        eps: float = 1e-5,
        dropout: float = 0,
        bias: bool = True,
        rotary: bool = False,
        rotary_base: float = BASE,
        cross: bool = False,
        context_size: int | None = None,
    ) -> None:
        super().__init__()
        if norm not in ("layer", "rms"):
            raise UserError(f"A transformer's norm is layer or rms, not {norm!r}.")
        attention = partial(Attention, size, heads, kv_heads=kv_heads, dropout=dropout, bias=bias)
        hidden = hidden or 4 * size
        self.pre_norm = pre_norm
        self.attention_norm = NORMS[norm](size, eps=eps)
        self.attention = attention(rotary=rotary, rotary_base=rotary_base)
        self.cross = cross
        if cross:
            self.cross_norm = NORMS[norm](size, eps=eps)
            self.cross_attention = attention(context_size=context_size)
        self.mlp_norm = NORMS[norm](size, eps=eps)
        self.mlp = nn.Sequential(
            nn.Linear(size, hidden, bias), ACTIVATIONS[activation](), nn.Linear(hidden, size, bias)
        )
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()

    def forward(
        self,
        x: Tensor,
        *,
        mask: Tensor | None = None,
        causal: bool = False,
        past: Tensor | None = None,
        cache: Cache | None = None,
        context: Tensor | None = None,
        context_mask: Tensor | None = None,
    ) -> Tensor:
        """Earlier steps come as their keys and values in `cache`, or as this block's inputs in `past` [B, P, size].

        Either way they are attended to and give no output, and `mask` is [B, T, P + T].
        """
        if self.cross != (context is not None):
            raise UserError("A block takes a context if, and only if, it was made with cross=True.")

        def attend_to_self(h: Tensor) -> Tensor:
            seen = h if past is None else torch.cat([self.attention_norm(past) if self.pre_norm else past, h], 1)
            return self.attention(h, seen, mask=mask, causal=causal, cache=cache)

        x = self._residual(x, attend_to_self, self.attention_norm)
        if self.cross:
            x = self._residual(x, partial(self.cross_attention, context=context, mask=context_mask), self.cross_norm)
        return self._residual(x, self.mlp, self.mlp_norm)

    def _residual(self, x: Tensor, layer: Callable[[Tensor], Tensor], norm: nn.Module) -> Tensor:
        if self.pre_norm:
            return x + self.dropout(layer(norm(x)))
        return norm(x + self.dropout(layer(x)))
