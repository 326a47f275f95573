"""The attention methods. Each gives a weight to each image token and each token of the question.

Dimensions are named in `hvna.models.base`.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from hvna.io import InputError
from hvna.methods.settings import ExtractSettings
from hvna.models.base import AttentionLayers, ModelOutput, Sample, VQAModel

# For each sample, [T] and [W] on any scale. A model that does not attend to words has no [W].
TokenWeights = list[tuple[Tensor, Tensor | None]]


def raw(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """The attention that each token receives."""
    return _select_both(output.image, output.words, settings)


def gradient(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """That attention times its gradient for the answer's logits, where positive."""
    of_image, of_words = output.gradients
    words = _times_gradient(output.words, of_words) if output.words else None
    return _select_both(_times_gradient(output.image, of_image), words, settings)


def contrast(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """`raw` over the same image's `raw` for the neutral question, which removes sinks."""
    weights = raw(model, samples, output, settings)
    neutral = {
        sample.image: normalised(image)
        for sample, (image, _) in zip(samples, weights, strict=True)
        if sample.question == settings.neutral
    }
    ratios: TokenWeights = []
    for sample, (image, words) in zip(samples, weights, strict=True):
        baseline = neutral[sample.image]
        if baseline.shape != image.shape:
            raise InputError("extract.source: contrast needs maps of one shape for each image.")
        # The offset keeps a token that neither question attends to from winning on rounding.
        ratios.append((normalised(image) / (baseline + 1e-3 / len(baseline)), words))
    return ratios


def self_attention(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """The self-attention that each token receives, averaged over those that attend."""
    weights: TokenWeights = []
    for row in range(len(samples)):
        image = select(_matrices(output, "image_self", row), settings)  # [T, T]
        words = select(_matrices(output, "word_self", row), settings)  # [W, W]
        weights.append((image.mean(0), words.mean(0)))
    return weights


def guided(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """Each image token's attention to the words sums to 1, so its sum says nothing.

    A token counts by how much of it is on the words that the answer uses; a word by the reverse.
    """
    weights: TokenWeights = []
    for row, (image, words) in enumerate(_for_the_answer(output)):
        to_words = select(_matrices(output, "guided", row), settings)  # [T, W]
        weights.append((to_words @ words, image @ to_words))
    return weights


def rollout(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """Abnar and Zuidema (2020): back through the layers, half by each residual path."""

    def roll_out(weights: Tensor, layers: Sequence[Tensor]) -> Tensor:
        for heads in reversed(layers):
            weights = (weights + weights @ heads.mean(0)) / 2
        return weights

    return [
        (
            roll_out(image, _matrices(output, "image_self", row)),
            roll_out(words, _matrices(output, "word_self", row)),
        )
        for row, (image, words) in enumerate(_for_the_answer(output))
    ]


def select(layers: Tensor | Sequence[Tensor], settings: ExtractSettings) -> Tensor:
    """[L, H, ...] to [...], by `settings.layer` and `settings.head`."""
    if settings.layer == "mean":
        heads = torch.stack(list(layers)).mean(0)
    elif isinstance(settings.layer, int):
        heads = layers[settings.layer - 1]
    else:
        heads = layers[-1]
    return heads.mean(0) if settings.head == "mean" else heads[settings.head - 1]


def normalised(weights: Tensor) -> Tensor:
    """Summing to 1, or all zero."""
    return weights / weights.sum().clamp(min=torch.finfo(weights.dtype).tiny)


def _select_both(
    image: AttentionLayers, words: AttentionLayers | None, settings: ExtractSettings
) -> TokenWeights:
    return [
        (select(heads, settings), select(words.pooled[row], settings) if words else None)
        for row, heads in enumerate(image.pooled)
    ]


def _times_gradient(attention: AttentionLayers, gradients: Sequence[Tensor]) -> AttentionLayers:
    pairs = zip(attention.layers, gradients, strict=True)
    products = [(weights.detach() * slopes).clamp(min=0) for weights, slopes in pairs]
    return AttentionLayers(products, attention.pool)


def _matrices(output: ModelOutput, kind: str, row: int) -> list[Tensor]:
    """One sample's [H, from, to] in each layer."""
    return [layer[row].cpu() for layer in output.token_to_token[kind]]


def _for_the_answer(output: ModelOutput) -> Iterator[tuple[Tensor, Tensor]]:
    """Each sample's [T] and [W] in the last layer, from which the answer is made."""
    assert output.words is not None
    for image, words in zip(output.image.pooled, output.words.pooled, strict=True):
        yield image[-1].mean(0), words[-1].mean(0)
