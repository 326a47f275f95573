"""The one interface to a model.

Dimensions: B samples in a batch, L layers, H heads, T image tokens, W tokens of a question.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hvna.data.images import load_rgb, upright_rgb
from hvna.io import InputError

Boxes = NDArray[np.float64]  # [T, 4]: x1, y1, x2, y2 as fractions of the image


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a model can give. A method or an analysis that needs more is refused."""

    gives: Collection[str] = ()
    """Any of `log_probs`, `masks`, `gradients`, `paths` and `token_to_token`; see `ModelOutput`."""
    layers_and_heads: tuple[int, int] = (1, 1)
    """Of `ModelOutput.image`."""
    token_to_token_layers_and_heads: tuple[int, int] = (1, 1)
    default_method: str = "raw"
    default_layer: Literal["last", "mean"] = "mean"
    batch_size: int = 1
    mixes_images: bool = False
    """Whether one batch may hold several images."""
    tokens_follow_question: bool = False
    """Whether an image's tokens and their boxes differ from question to question."""
    is_fast: bool = False
    """Whether it answers a hundred thousand questions within an hour or so."""
    settings: Collection[str] = ()
    """The keys of `GenerationSettings` that it follows, which results then record."""
    limitation: str = ""
    """Why it lacks what such a model usually gives, for messages."""


@dataclass(frozen=True)
class InputImage:
    """A model that reads stored features needs only the id."""

    image_id: str
    source: Path | Image.Image | None = None

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else f"image {self.image_id}"

    def rgb(self) -> Image.Image:
        if self.source is None:
            raise InputError(f"{self} has no file, and the model reads images. Add it.")
        return load_rgb(self.source) if isinstance(self.source, Path) else upright_rgb(self.source)


@dataclass(frozen=True, eq=False)
class EncodedImage:
    """An image as a model's tokens, before any question."""

    boxes: Boxes
    state: Any = None
    """Whatever the model wants back in `generate` and `forward`."""
    is_region: NDArray[np.bool_] | None = None
    """[T]: the tokens that are a detector's regions. By default all are cells of a grid."""
    mask: NDArray[np.bool_] | None = None
    """[T]: the only tokens that the model may see. Only one that gives `masks` gets any."""


@dataclass(frozen=True)
class Sample:
    image: EncodedImage
    question: str
    question_id: str = ""


@dataclass(frozen=True)
class Answer:
    text: str
    token_ids: tuple[int, ...] = ()
    """As the model generated it, with its end token."""
    cut_off: bool = False
    """Whether it had not ended at `max_tokens`."""


def _stack(layers: Sequence[Tensor]) -> Sequence[Tensor]:
    return torch.stack(list(layers), 1).unbind()


@dataclass(frozen=True)
class AttentionLayers:
    """Attention as the model computed it, so that it can be differentiated."""

    layers: Sequence[Tensor]
    """One tensor a layer: [B, H, tokens], unless `pool` reads another layout."""
    pool: Callable[[Sequence[Tensor]], Sequence[Tensor]] = _stack
    """From tensors in the layout of `layers` to each sample's [L, H, tokens]."""
    log_weights: Tensor | None = None
    """The last layer's logarithm, for a loss. It is finite where the weights underflow."""

    @cached_property
    def pooled(self) -> Sequence[Tensor]:
        return self.pool([layer.detach() for layer in self.layers])


def spans_of(*lengths: int) -> list[range]:
    """Runs of tokens, end to end."""
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


@dataclass(frozen=True)
class Unit:
    """One attention unit, between two runs of a sample's tokens."""

    queries: range
    keys: range
    weights: Tensor  # [H, queries, keys]
    is_residual: bool = True


@dataclass(frozen=True)
class AttentionGraph:
    """One sample's attention, from its inputs to its answer. All its tokens are in one row."""

    layers: Sequence[Sequence[Unit]]
    """In the order in which they ran. The units of one layer read the same states."""
    image: Sequence[int]
    """The places of the tokens of `ModelOutput.image`."""
    words: Sequence[int]
    answer: Sequence[int]
    """The tokens from whose last states the answer is read."""


@dataclass(frozen=True)
class AttentionPaths:
    tensors: Sequence[Tensor]
    """Every unit's attention as the model computed it, so that it can be differentiated."""
    graph: Callable[[Sequence[Tensor], int], AttentionGraph]
    """From tensors in the layout of `tensors`, and a sample's place in the batch."""


@dataclass(frozen=True, kw_only=True)
class ModelOutput:
    image: AttentionLayers
    """Over the image's tokens; where there is a mask, over those that it keeps."""
    words: AttentionLayers | None = None
    """Over the question's tokens."""
    word_of_token: Sequence[Sequence[int | None]] | None = None
    """Each sample's [W]: each token's place in `question.split()`. By default, tokens are words."""
    answers: Sequence[Answer] = ()
    log_probs: Tensor | None = None
    """[B]: of the answers."""
    answer_logits: Tensor | None = None
    """[B]: what gradients are taken of; for an answer of several tokens, the sum of theirs."""
    class_logits: Tensor | None = None
    """[B, answers], of a model that chooses among fixed answers. The trainer reads these."""
    token_to_token: Mapping[str, Sequence[Sequence[Tensor]]] = field(default_factory=dict)
    """On request: `image_self`, `word_self` and `guided`, by layer, then sample, [H, from, to]."""
    paths: AttentionPaths | None = None
    """On the same request, of a model that gives `paths`."""
    boxes: Sequence[Boxes] | None = None
    """Each sample's, if the model decides on its tokens only as it answers."""

    @cached_property
    def gradients(self) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """Of `answer_logits`, for each layer of `image` and of `words`."""
        found = self.gradients_of([*self.image.layers, *(self.words.layers if self.words else ())])
        return found[: len(self.image.layers)], found[len(self.image.layers) :]

    def gradients_of(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        assert self.answer_logits is not None
        return torch.autograd.grad(self.answer_logits.sum(), list(tensors), retain_graph=True)


@runtime_checkable
class VQAModel(Protocol):
    @property
    def capabilities(self) -> Capabilities: ...

    def encode_image(self, image: InputImage) -> EncodedImage:
        """All the work on an image that does not depend on the question."""

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        """The answers alone."""

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        """For `answers` that this model gave before or, by default, for those that it gives now.

        The caller decides whether torch records gradients.
        """


def require_finite_scores(scores: Tensor, samples: Sequence[Sample]) -> None:
    """`scores` [B, ...] choose each sample's answer, which would otherwise be noise."""
    is_finite = scores.isfinite().flatten(1).all(1).tolist()
    for sample, finite in zip(samples, is_finite, strict=True):
        if not finite:
            raise InputError(
                f"the model's output for question {sample.question_id or repr(sample.question)} is "
                "not finite. Check its weights, and use extract.dtype=float32."
            )
