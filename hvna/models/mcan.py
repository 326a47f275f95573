"""MCAN (Yu et al. 2019), with the arithmetic of OpenVQA's implementation.

Dimensions are named in `hvna.models.packed`; D is the hidden size.
"""

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hvna.data.features.settings import FeatureKind
from hvna.matmul import speed_up_products
from hvna.models.base import Capabilities, ModelOutput
from hvna.models.packed import Batch, Dropout, Ragged, Weights, attention_layers, word_states

# Receives each layer's attention: for each question, [H, queries, keys].
Matrices = list[list[Tensor]] | None


# A field's `name` is its key in a saved model.
class McanSize(msgspec.Struct, frozen=True, kw_only=True):
    hidden_size: int = msgspec.field(name="width")
    layers: int
    heads: int
    embedding_size: int = msgspec.field(name="word_width")
    feed_forward: int
    reduction: int
    fused: int


def _size(hidden_size: int, layers: int, heads: int, **others: int) -> McanSize:
    return McanSize(hidden_size=hidden_size, layers=layers, heads=heads, **others)


SIZES = {
    "tiny": _size(64, 1, 4, embedding_size=32, feed_forward=128, reduction=64, fused=128),
    "mini": _size(256, 2, 4, embedding_size=128, feed_forward=512, reduction=128, fused=512),
    "small": _size(512, 6, 8, embedding_size=300, feed_forward=2048, reduction=512, fused=1024),
    "large": _size(1024, 6, 8, embedding_size=300, feed_forward=4096, reduction=512, fused=2048),
}


class McanConfig(msgspec.Struct, frozen=True, kw_only=True):
    size: McanSize
    words: int
    answers: int
    feature_sizes: dict[FeatureKind, int] = msgspec.field(name="feature_widths")
    box_features: bool = False
    box_size: int | None = msgspec.field(default=None, name="box_width")  # else the regions'
    dropout: float = 0.1
    # The self-attention layers, from 1, that a prior enters (MULAN, Sood et al. 2021).
    word_prior_layers: tuple[int, ...] = ()
    image_prior_layers: tuple[int, ...] = ()


def mcan_capabilities(size: McanSize) -> Capabilities:
    return Capabilities(
        gives={"log_probs", "masks", "gradients", "token_to_token", "reduction"},
        token_to_token_layers_and_heads=(size.layers, size.heads),
        default_method="reduction",
        default_layer="last",
        batch_size=64,
        mixes_images=True,
        is_fast=True,
    )


class Norm(nn.LayerNorm):
    """MCAN divides by the unbiased deviation, which is the fused kernel with a scaled gain.

    The reference also adds 1e-6 to the deviation; on activations of size 1 that is rounding.
    """

    def forward(self, input: Tensor) -> Tensor:
        gain = self.weight * (1 - 1 / input.shape[-1]) ** 0.5
        return F.layer_norm(input, self.normalized_shape, gain, self.bias, eps=1e-12)


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, hidden)
        self.dropout = Dropout(dropout)
        self.out = nn.Linear(hidden, outputs)

    def forward(self, states: Tensor) -> Tensor:
        hidden, factor = self.dropout.after_relu(self.hidden(states))
        result: Tensor = self.out(hidden)
        if factor == 1:
            return result
        # The same as scaling `hidden`, which is wider.
        return torch.lerp(self.out.bias.to(result.dtype), result, factor)


class Residual(nn.Module):
    """Norm(input + dropout(update))."""

    def __init__(self, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.norm = Norm(hidden_size)

    def forward(self, states: Tensor, update: Tensor) -> Tensor:
        result: Tensor = self.norm(states + self.dropout(update))
        return result


class MultiHead(nn.Module):
    """One attention unit with its residual connection."""

    def __init__(self, hidden_size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)
        self.query, self.key, self.value, self.merge = (
            nn.Linear(hidden_size, hidden_size) for _ in range(4)
        )
        self.residual = Residual(hidden_size, dropout)

    def forward(
        self,
        states: Tensor,
        layout: Ragged,
        context: Tensor,
        context_layout: Ragged,
        record: Matrices,
        prior: Tensor | None = None,
    ) -> Tensor:
        """Update `states` from `context`; append each question's weights to `record`, if given.

        A `prior` [T] multiplies every score for its token of the context, before the softmax.
        """
        queries, unscaled = self._by_head(self.query(states), layout), self.key(context)
        scaled = unscaled if prior is None else unscaled * prior[:, None].to(unscaled.dtype)
        keys = self._by_head(scaled, context_layout)
        values = self._by_head(self.value(context), context_layout)
        if record is None:
            groups = zip(queries, keys, values, context_layout.masks, strict=True)
            mixed = [self._attend(q, k, v, mask[:, None, None]) for q, k, v, mask in groups]
            update = self.merge(layout.unpad([part.transpose(1, 2).flatten(2) for part in mixed]))
        else:
            record.append(weights := _weights(queries, layout, keys, context_layout))
            own = [question for group in values for question in group]
            pairs = zip(weights, context_layout.place, strict=True)
            mixed = [one.to(own[at].dtype) @ own[at][:, : one.shape[2]] for one, at in pairs]
            update = self.merge(torch.cat([part.transpose(0, 1).flatten(1) for part in mixed]))
        result: Tensor = self.residual(states, update)
        return result

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, is_real: Tensor) -> Tensor:
        if not self.dropout.draws_here(query):
            rate = self.dropout.p if self.training else 0.0
            return F.scaled_dot_product_attention(query, key, value, is_real, rate)
        # The CPU has no fused kernel with dropout, and torch's own fallback is slower than this.
        padding = torch.where(is_real, 0.0, -torch.inf).to(query.dtype)
        scores = torch.add(padding, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        mixed: Tensor = self.dropout(scores.softmax(-1)) @ value
        return mixed

    def _by_head(self, packed: Tensor, layout: Ragged) -> list[Tensor]:
        """[T, D] to [b, H, L, D / H] per group."""
        return [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in layout.pad(packed)]


def _weights(
    queries: list[Tensor], layout: Ragged, keys: list[Tensor], key_layout: Ragged
) -> list[Tensor]:
    """[H, queries, keys] per question. The fused kernel keeps them to itself."""
    scores = [
        question
        for query, key in zip(queries, keys, strict=True)
        for question in query @ key.mT / query.shape[-1] ** 0.5
    ]
    return [
        scores[place][:, :rows, :columns].float().softmax(-1)
        for place, rows, columns in zip(
            layout.place, layout.lengths, key_layout.lengths, strict=True
        )
    ]


class Reduction(nn.Module):
    """Attentional reduction: one weight per token, and the weighted sum projected for fusion."""

    def __init__(self, hidden_size: int, inner_size: int, fused: int, dropout: float) -> None:
        super().__init__()
        self.score = Mlp(hidden_size, inner_size, 1, dropout)
        self.merge = nn.Linear(hidden_size, fused)

    def forward(self, states: Tensor, layout: Ragged) -> tuple[Tensor, Weights]:
        """The pooled vectors [B, fused], and the weights."""
        # These scores become the attention map, and bf16 would round many of them into ties.
        with torch.autocast(states.device.type, enabled=False):
            weights = Weights.of(self.score(states.float())[:, 0], layout)
        return self.merge(layout.pool(weights.values, states)), weights


def compile_token_layers(network: nn.Module) -> None:
    """Fuse the layers that treat each token alone. Only their number of rows varies by batch."""
    for module in network.modules():
        if isinstance(module, Mlp | Residual):
            module.compile(dynamic=True)


class Layer(nn.Module):
    """Self-attention, then attention guided by the words if `guided`, then feed-forward."""

    def __init__(self, size: McanSize, dropout: float, guided: bool) -> None:
        super().__init__()
        self.own = MultiHead(size.hidden_size, size.heads, dropout)
        if guided:
            self.guided = MultiHead(size.hidden_size, size.heads, dropout)
        self.feed_forward = Mlp(size.hidden_size, size.feed_forward, size.hidden_size, dropout)
        self.residual = Residual(size.hidden_size, dropout)

    def forward(
        self,
        states: Tensor,
        layout: Ragged,
        record: Matrices,
        prior: Tensor | None,
        guide: tuple[Tensor, Ragged, Matrices] | None = None,
    ) -> Tensor:
        states = self.own(states, layout, states, layout, record, prior)
        if guide is not None:
            states = self.guided(states, layout, *guide)
        result: Tensor = self.residual(states, self.feed_forward(states))
        return result


class Mcan(nn.Module):
    def __init__(self, config: McanConfig) -> None:
        super().__init__()
        self.config, self.capabilities = config, mcan_capabilities(config.size)
        size, dropout = config.size, config.dropout
        self.embedding = nn.Embedding(config.words, size.embedding_size)
        self.lstm = nn.LSTM(size.embedding_size, size.hidden_size)
        input_sizes = dict(config.feature_sizes)
        self.box: nn.Linear | None = None
        if config.box_features and "region" in input_sizes:
            self.box = nn.Linear(5, config.box_size or input_sizes["region"])
            input_sizes["region"] += self.box.out_features
        self.project = nn.ModuleDict(
            {
                kind: nn.Linear(inputs, size.hidden_size)
                for kind, inputs in sorted(input_sizes.items())
            }
        )
        self.encoder = nn.ModuleList(Layer(size, dropout, False) for _ in range(size.layers))
        self.decoder = nn.ModuleList(Layer(size, dropout, True) for _ in range(size.layers))
        self.reduce_words = Reduction(size.hidden_size, size.reduction, size.fused, dropout)
        self.reduce_image = Reduction(size.hidden_size, size.reduction, size.fused, dropout)
        self.fuse = Norm(size.fused)
        self.classify = nn.Linear(size.fused, config.answers)
        speed_up_products(self)

    def forward(self, batch: Batch, token_to_token: bool = False) -> ModelOutput:
        kinds = ("word_self", "image_self", "guided") if token_to_token else ()
        layers: dict[str, list[list[Tensor]]] = {kind: [] for kind in kinds}
        word_priors = _priors(batch.word_prior, batch.words, self.config.word_prior_layers)
        image_priors = _priors(batch.token_prior, batch.tokens, self.config.image_prior_layers)
        words = word_states(self.lstm, self.embedding(batch.word_ids), batch.words)  # [W, D]
        for number, layer in enumerate(self.encoder, 1):
            words = layer(words, batch.words, layers.get("word_self"), word_priors.get(number))
        image = self._read_image(batch)  # [T, D]
        guide = (words, batch.words, layers.get("guided"))
        for number, layer in enumerate(self.decoder, 1):
            prior = image_priors.get(number)
            image = layer(image, batch.tokens, layers.get("image_self"), prior, guide)
        word_vector, word_weights = self.reduce_words(words, batch.words)
        image_vector, token_weights = self.reduce_image(image, batch.tokens)
        logits = self.classify(self.fuse(word_vector + image_vector))
        return ModelOutput(
            image=attention_layers([token_weights], batch.tokens),
            words=attention_layers([word_weights], batch.words),
            class_logits=logits.float(),
            token_to_token=layers,
        )

    def _read_image(self, batch: Batch) -> Tensor:
        features = dict(batch.features)
        if self.box is not None:
            boxes = batch.region_boxes
            areas = (boxes[:, 2:] - boxes[:, :2]).prod(1, keepdim=True)
            placed = self.box(torch.cat([boxes, areas], 1))
            features["region"] = torch.cat([features["region"], placed], 1)
        return batch.join({kind: self.project[kind](part) for kind, part in features.items()})


def _priors(prior: Tensor | None, layout: Ragged, layers: tuple[int, ...]) -> dict[int, Tensor]:
    """By layer, scaled to a mean of 1 in each question, so that a flat prior changes nothing."""
    if not layers:
        return {}
    if prior is None:
        raise ValueError("this MCAN was trained with priors, and the batch has none")
    means = layout.spread(layout.sum(prior) / layout.sum(torch.ones_like(prior)))
    return dict.fromkeys(layers, torch.where(means > 0, prior / means, 1))
