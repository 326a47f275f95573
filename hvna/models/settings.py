"""The models' settings."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from hvna.config import Settings

Loss = Literal["bce", "cross_entropy"]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class ModelSettings(Settings):
    name: str = Field(default="auto", min_length=1)
    """`auto` (the preset's), `mcan`, `san`, a hub id, a model's folder, or `module:function`."""
    feature: Literal["grid", "region", "both"] = "grid"
    """The features that MCAN or SAN is trained on."""
    glove: Path | None = None
    """GloVe's text file, to start the word vectors from."""


class CheckpointSettings(Settings):
    path: Path | None = None
    """An OpenVQA or mcan-vqa checkpoint, which takes the place of training."""
    vocabulary: Path | None = None
    """Its words, or the folder of the question files that they come from."""
    answers: Path | None = None
    """Its answers."""
    heads: PositiveInt = 8
    """Its number of attention heads, which the weights do not show."""

    @model_validator(mode="after")
    def _all_or_none(self) -> Self:
        if len({file is None for file in (self.path, self.vocabulary, self.answers)}) > 1:
            raise ValueError("set path, vocabulary and answers together; see docs/checkpoints.md.")
        return self


class McanSettings(Settings):
    size: Literal["tiny", "mini", "small", "large"] = "small"
    """The demo's size, one for small studies, or the paper's two."""
    box_features: bool = False
    """Whether each region also gets its box and area as input."""
    dropout: Fraction = 0.1
    """In every attention and feed-forward layer."""
    train: dict[str, Any] = Field(default_factory=dict)
    """The keys of the preset's `train` that are different for MCAN."""


class SanSettings(Settings):
    layers: PositiveInt = 2
    """The number of attention layers."""
    word_width: PositiveInt = 512
    """The size of a word's embedding."""
    lstm_width: PositiveInt = 256
    """The LSTM's hidden size."""
    lstm_layers: PositiveInt = 2
    """The LSTM's number of layers."""
    attention_width: PositiveInt = 512
    """The attention layers' hidden size."""
    normalise: bool = True
    """Whether each token's features are scaled to length 1."""
    initial_range: PositiveFloat | None = 0.08
    """Initial weights are uniform within it. None keeps torch's."""
    dropout: Fraction = 0.5
    """On the words, between the LSTM's layers, in attention and before the classifier."""
    train: dict[str, Any] = Field(default_factory=dict)
    """The keys of the preset's `train` that are different for SAN."""


class EncodingSettings(Settings):
    """All that changes what a pretrained model's vision encoder makes of an image."""

    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Of its weights. `auto` is float32, but bfloat16 from about 2 billion weights."""
    max_pixels: Annotated[int, Field(ge=28**2)] | Literal["auto"] = "auto"
    """A model that follows the image's size gets it scaled to at most this many."""


class GenerationSettings(EncodingSettings):
    """For the models that write their answers."""

    instruction: str = "Answer the question using a single word or phrase."
    """Follows each question to a decoder-only model."""
    max_tokens: int = Field(default=20, ge=1, le=500)
    """An answer is cut off after this many."""
