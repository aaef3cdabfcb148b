"""Attention, its masks and its key-value cache.

Sequences are [B, T, D]. A mask is boolean [B, queries, keys], True where a query may attend; an axis of 1 is shared.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from runkit.errors import UserError
from supervised.nets.positions import BASE, rotate


def padding_mask(lengths: Tensor, keys: int) -> Tensor:
    """[B, 1, keys]: hides what lies beyond each sequence's length."""
    return torch.arange(keys, device=lengths.device) < lengths[:, None, None]


def causal_mask(queries: int, keys: int, device: torch.device | None = None) -> Tensor:
    """[1, queries, keys]: hides the future, where the queries are the last of the keys."""
    return torch.arange(keys, device=device) <= torch.arange(keys - queries, keys, device=device)[None, :, None]


class Cache:
    """One layer's keys and values so far, for decoding without gradients. Its room doubles, so copying stays linear."""

    def __init__(self) -> None:
        self.length = 0
        self._store: Tensor | None = None  # [2, B, heads, room, head size]

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add [B, heads, T, head size] of each, and return all that are held."""
        batch, heads, added, size = keys.shape
        start, end = self.length, self.length + added
        if self._store is None or end > self._store.shape[3]:
            larger = values.new_empty(2, batch, heads, 2 * end, size)
            if self._store is not None:
                larger[..., :start, :] = self._store[..., :start, :]
            self._store = larger
        self._store[..., start:end, :] = torch.stack([keys, values])
        self.length = end
        return self._store[0, ..., :end, :], self._store[1, ..., :end, :]


class Attention(nn.Module):
    """softmax(Q K' / sqrt(d)) V in each head. With fewer `kv_heads`, neighbouring heads share keys and values."""

    def __init__(
        self,
        size: int,
        heads: int,
        *,
        kv_heads: int | None = None,
        context_size: int | None = None,
        rotary: bool = False,
        rotary_base: float = BASE,
        dropout: float = 0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        kv_heads = heads if kv_heads is None else kv_heads
        if heads < 1 or size % heads:
            raise UserError(f"A width of {size} cannot be split among {heads} heads.")
        if kv_heads < 1 or heads % kv_heads:
            raise UserError(f"{heads} heads cannot be split among {kv_heads} key-value heads.")
        self.head_size, self.grouped = size // heads, kv_heads < heads
        if rotary and self.head_size % 2:
            raise UserError(f"Rotary positions need heads of an even size, and {size} / {heads} is {self.head_size}.")
        self.rotary, self.rotary_base, self.dropout = rotary, rotary_base, dropout
        self.query = nn.Linear(size, size, bias)
        self.key = nn.Linear(context_size or size, kv_heads * self.head_size, bias)
        self.value = nn.Linear(context_size or size, kv_heads * self.head_size, bias)
        self.output = nn.Linear(size, size, bias)

    def forward(
        self,
        x: Tensor,
        context: Tensor | None = None,
        *,
        mask: Tensor | None = None,
        causal: bool = False,
        cache: Cache | None = None,
    ) -> Tensor:
        """Each token of `x` reads from `context` (by default `x` itself), which follows whatever `cache` holds.

        For `causal` and for rotary positions, the queries stand at the last of the keys' positions.
        """
        if mask is not None and (mask.dtype != torch.bool or mask.dim() != 3):
            raise UserError(f"A mask must be boolean [batch, queries, keys], not {mask.dtype} {list(mask.shape)}.")
        context = x if context is None else context
        q, k, v = self._heads(self.query(x)), self._heads(self.key(context)), self._heads(self.value(context))
        cached = 0 if cache is None else cache.length
        queries, keys = x.shape[1], cached + context.shape[1]
        if self.rotary:
            q, k = rotate(q, keys - queries, self.rotary_base), rotate(k, cached, self.rotary_base)
        if cache is not None:
            k, v = cache.extend(k, v)
        if causal and (mask is not None or queries != keys):  # otherwise torch's own flag does it, with no T x T mask
            earlier = causal_mask(queries, keys, x.device)
            mask, causal = earlier if mask is None else mask & earlier, False
        return self.output(self._attend(q, k, v, mask, causal).transpose(1, 2).flatten(2))

    def _heads(self, x: Tensor) -> Tensor:
        """[B, T, D] to [B, heads, T, head size]."""
        return x.unflatten(2, (-1, self.head_size)).transpose(1, 2)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
        if q.requires_grad and torch.is_autocast_enabled("cpu"):  # a CPU takes ten times as long over it in bfloat16
            with torch.autocast("cpu", enabled=False):
                return self._attend(q.float(), k.float(), v.float(), mask, causal)
        dropout = self.dropout if self.training else 0.0
        if mask is None:
            return F.scaled_dot_product_attention(q, k, v, None, dropout, causal, enable_gqa=self.grouped)
        # A softmax over nothing is NaN on some backends, so such a query sees every key and its result is zeroed.
        sees = mask.any(-1, keepdim=True)[:, None]
        return F.scaled_dot_product_attention(q, k, v, mask[:, None] | ~sees, dropout, enable_gqa=self.grouped) * sees
