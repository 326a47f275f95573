"""Attention for a batch of questions that follow one image, plugged into transformers' decoders.

The image's keys and values are computed once and never copied per question. Only the questions'
and answers' few rows are ever written out, so no full matrix exists.

Dimensions: B questions, H heads in G groups that share keys, P tokens of the prefix, S after it.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface

from hvna.io import InputError

NAME = "hvna_shared_prefix"
Memory = dict[int, tuple[Tensor, Tensor]]  # keys and values by layer


@dataclass
class Context:
    """Without `real`, a pass fills `prefix`. With it, a pass continues from there."""

    prefix: Memory = field(default_factory=dict)  # [1, G, P, d]
    real: Tensor | None = None  # [B, S], false at padding; includes the tokens of this pass
    suffix: Memory = field(default_factory=dict)  # [B, G, S, d]
    record: list[Tensor] | None = None  # receives [B, H, queries, P + S] per layer
    both_ways: Tensor | None = None  # [P]: tokens of the prefix that all attend to each other


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    context: Context,
    **options: Any,
) -> tuple[Tensor, None]:
    layer = module.layer_idx
    if context.real is None:
        context.prefix[layer] = key, value
        _refuse_other_attention(options, key.shape[2])
        # A GPU's float32 kernel takes no shared keys, and torch would write out the whole matrix.
        heads = query.shape[1] // key.shape[1]
        key, value = key.repeat_interleave(heads, 1), value.repeat_interleave(heads, 1)
        seen = None
        if (both := context.both_ways) is not None:
            seen = (both[:, None] & both) | both.new_ones(len(both), len(both)).tril()
        mixed = F.scaled_dot_product_attention(
            query, key, value, seen, is_causal=seen is None, scale=scaling
        )
        return mixed.transpose(1, 2), None

    if layer in context.suffix:
        key, value = (
            torch.cat(pair, 2) for pair in zip(context.suffix[layer], (key, value), strict=True)
        )
    context.suffix[layer] = key, value
    (shared_keys,), (shared_values,) = context.prefix[layer]
    _refuse_other_attention(options, shared_keys.shape[1] + key.shape[2])
    rows, length = query.shape[2], key.shape[2]
    grouped = (query * scaling).unflatten(1, (key.shape[1], -1))  # [B, G, H / G, rows, d]
    causal = torch.ones(rows, length, dtype=torch.bool, device=key.device).tril(length - rows)
    visible = (context.real[:, None] & causal)[:, None, None]
    scores = [
        torch.einsum("bghqd,gpd->bghqp", grouped, shared_keys),
        torch.einsum("bghqd,bgsd->bghqs", grouped, key).masked_fill(~visible, -torch.inf),
    ]
    weights = torch.cat(scores, -1).softmax(-1, dtype=torch.float32).flatten(1, 2)
    if context.record is not None:
        context.record.append(weights)
    by_group = weights.to(value.dtype).unflatten(1, (key.shape[1], -1))
    mixed = torch.einsum("bghqp,gpd->bghqd", by_group[..., :-length], shared_values)
    mixed = mixed + torch.einsum("bghqs,bgsd->bghqd", by_group[..., -length:], value)
    return mixed.flatten(1, 2).transpose(1, 2), None


def _refuse_other_attention(options: dict[str, Any], length: int) -> None:
    if options.get("softcap") or length > (options.get("sliding_window") or length):
        raise InputError(
            "this model's decoder caps its attention scores or slides a window over this prompt, "
            "and hvna does neither. Shorten the question, or use another model."
        )


AttentionInterface.register(NAME, _attend)
