"""What an adapter gives for one question, and the attention sources that are read from it.

Dimensions: L layers, H heads, T image tokens, W words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from hvna.core.params import ExtractParams
from hvna.models.pretrained.geometry import View
from hvna.models.sources import normalised, pick_place, weigh_by_gradient


@dataclass(frozen=True)
class Reply:
    answer: str
    # By source, summed over the tokens that attend. `gradient` is there on request.
    tokens: dict[str, Tensor]  # [L, H, T]
    words: dict[str, Tensor]  # [L, H, W]
    cut_off: bool  # whether the answer was still going at `max_tokens`


class Adapter(Protocol):
    layers_and_heads: tuple[int, int]

    def see(self, view: View) -> Any:
        """All the work on an image that does not depend on the question."""

    def ask(self, seen: Any, questions: list[str], gradient: bool) -> list[Reply]: ...


def by_source(maps: Sequence[Tensor], evidence: Tensor | None) -> dict[str, list[Tensor]]:
    """`raw` and, given the answers' summed logits as `evidence`, `gradient`."""
    sources = {"raw": [one.detach() for one in maps]}
    if evidence is not None:
        sources["gradient"] = weigh_by_gradient(evidence, list(maps))
    return sources


def sum_rows(layers: Sequence[Tensor], rows: Tensor) -> Tensor:
    """[B, L, H, keys], from [B, H, queries, keys] per layer and the `rows` [B, queries] to keep."""
    kept = rows[:, None, None].float()
    return torch.stack([(kept @ layer.float())[:, :, 0] for layer in layers], 1).cpu()


def to_words(per_token: Tensor, word_of_token: Sequence[int | None], words: int) -> Tensor:
    """[L, H, tokens] to [L, H, W]. Tokens of no word are dropped."""
    places = torch.tensor([words if word is None else word for word in word_of_token])
    sums = per_token.new_zeros(*per_token.shape[:2], words + 1)
    return sums.index_add_(2, places, per_token[..., : len(places)])[..., :words]


def read_reply(
    reply: Reply, neutral: Reply | None, params: ExtractParams, shown: Tensor
) -> tuple[Tensor, Tensor]:
    """The `shown` of [T], and [W]; each summing to 1 or all zero."""
    source = "gradient" if params.source == "gradient" else "raw"
    tokens = pick_place(reply.tokens[source], params)[shown]
    if params.source == "contrast" and neutral is not None:
        baseline = normalised(pick_place(neutral.tokens["raw"], params)[shown])
        # The floor keeps a token that neither prompt attends to from winning on rounding.
        tokens = normalised(tokens) / (baseline + 1e-3 / len(baseline))
    return normalised(tokens), normalised(pick_place(reply.words[source], params))
