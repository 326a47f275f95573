"""The stacked attention network (Yang et al. 2016), in the form that the SAN thesis trained.

Dimensions are named in `hvna.models.packed`; Q is the size of the query.
"""

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hvna.data.features.settings import FeatureKind
from hvna.matmul import speed_up_products
from hvna.models.base import Capabilities, ModelOutput
from hvna.models.packed import Batch, Dropout, Ragged, Weights, attention_layers, run_lstm


# A field's `name` is its key in a saved model, and in a preset.
class SanConfig(msgspec.Struct, frozen=True, kw_only=True):
    words: int
    answers: int
    feature_sizes: dict[FeatureKind, int] = msgspec.field(name="feature_widths")
    layers: int
    embedding_size: int = msgspec.field(name="word_width")
    lstm_size: int = msgspec.field(name="lstm_width")
    lstm_layers: int
    attention_size: int = msgspec.field(name="attention_width")
    normalise: bool  # scale each token's features to length 1
    initial_range: float | None  # of uniform initial weights; None keeps torch's
    dropout: float


def san_capabilities(layers: int) -> Capabilities:
    return Capabilities(
        gives={"log_probs", "masks", "gradients", "stacked"},
        layers_and_heads=(layers, 1),
        default_method="stacked",
        default_layer="last",
        batch_size=64,
        mixes_images=True,
        is_fast=True,
    )


class AttentionLayer(nn.Module):
    def __init__(self, query_size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.image, self.query = (
            nn.Linear(query_size, hidden_size),
            nn.Linear(query_size, hidden_size),
        )
        self.dropout = Dropout(dropout)
        self.score = nn.Linear(hidden_size, 1)

    def forward(self, image: Tensor, query: Tensor, layout: Ragged) -> Weights:
        """Over the tokens of `image` [T, Q], for `query` [B, Q]."""
        joint = (self.image(image).tanh() + layout.spread(self.query(query).tanh())).tanh()
        with torch.autocast(image.device.type, enabled=False):  # bf16 would round scores into ties
            return Weights.of(self.score(self.dropout(joint.float()))[:, 0], layout)


class San(nn.Module):
    def __init__(self, config: SanConfig) -> None:
        super().__init__()
        self.config, self.capabilities = config, san_capabilities(config.layers)
        query_size = 2 * config.lstm_layers * config.lstm_size
        between_layers = config.dropout if config.lstm_layers > 1 else 0.0
        self.embedding = nn.Embedding(config.words, config.embedding_size)
        self.lstm = nn.LSTM(
            config.embedding_size, config.lstm_size, config.lstm_layers, dropout=between_layers
        )
        input_sizes = sorted(config.feature_sizes.items())
        self.project = nn.ModuleDict(
            {kind: nn.Linear(inputs, query_size) for kind, inputs in input_sizes}
        )
        self.stack = nn.ModuleList(
            AttentionLayer(query_size, config.attention_size, config.dropout)
            for _ in range(config.layers)
        )
        self.dropout = Dropout(config.dropout)
        self.classify = nn.Linear(query_size, config.answers)
        if config.initial_range is not None:
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -config.initial_range, config.initial_range)
        speed_up_products(self)

    def forward(self, batch: Batch, token_to_token: bool = False) -> ModelOutput:
        embedded = self.dropout(self.embedding(batch.word_ids)).tanh()
        _, last_states = run_lstm(self.lstm, embedded, batch.words)
        query = last_states.permute(2, 1, 0, 3).flatten(1)  # [B, Q]
        image = batch.join({kind: self._embed(kind, batch) for kind in batch.features})  # [T, Q]
        layers = []
        for layer in self.stack:
            layers.append(layer(image, query, batch.tokens))
            query = query + batch.tokens.pool(layers[-1].values, image)
        logits = self.classify(self.dropout(query))
        return ModelOutput(
            image=attention_layers(layers, batch.tokens), class_logits=logits.float()
        )

    def _embed(self, kind: FeatureKind, batch: Batch) -> Tensor:
        features = batch.features[kind]
        features = F.normalize(features, eps=1e-8) if self.config.normalise else features
        embedded: Tensor = self.project[kind](features).tanh()
        return embedded
