"""The attention methods. Each gives a weight to each image token and each token of the question.

Dimensions are named in `hvna.models.base`.
"""

import re
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from hvna.io import InputError
from hvna.methods.settings import ExtractSettings
from hvna.models.base import AttentionLayers, ModelOutput, Sample, VQAModel

# For each sample, [T] and [W] on any scale. A model that does not attend to words has no [W].
TokenWeights = list[tuple[Tensor, Tensor | None]]

_INFLUENCE_OFFSET = 0.03  # of a token's mean attention; docs/pretrained.md says how it was chosen
_LEAST_MOVED = 0.02  # the share of its attention that a question moves from the neutral one's
_EMPTY_WORDS = {
    *("a", "an", "are", "can", "describe", "do", "does", "here", "image", "in", "is", "it", "of"),
    *("photo", "photograph", "picture", "s", "scene", "see", "show", "shown", "that", "the"),
    *("there", "this", "what", "you"),
}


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
    neutral = of_neutral(samples, [image for image, _ in weights], settings)
    # The offset keeps a token that neither question attends to from winning on rounding.
    return [
        (normalised(image) / (normalised(baseline) + 1e-3 / len(baseline)), words)
        for (image, words), baseline in zip(weights, neutral, strict=True)
    ]


def repeat_neutral(
    samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> list[bool]:
    """For each sample, whether `contrast` divides its attention by nearly the same."""
    weights = [normalised(select(heads, settings)) for heads in output.image.pooled]
    neutral, usual = of_neutral(samples, weights, settings), _words_of(settings.neutral)
    return [
        _words_of(sample.question) <= usual or float((ours - theirs).abs().sum()) / 2 < _LEAST_MOVED
        for sample, ours, theirs in zip(samples, weights, neutral, strict=True)
    ]


def _words_of(question: str) -> set[str]:
    return set(re.findall(r"\w+", question.casefold())) - _EMPTY_WORDS


def of_neutral(
    samples: Sequence[Sample], weights: Sequence[Tensor], settings: ExtractSettings
) -> list[Tensor]:
    """For each sample, those of the `weights` that belong to its image's neutral question."""
    pairs = list(zip(samples, weights, strict=True))
    neutral = {sample.image: one for sample, one in pairs if sample.question == settings.neutral}
    if any(neutral[sample.image].shape != one.shape for sample, one in pairs):
        raise InputError(
            f"extract.source: {settings.source} needs maps of one shape for each image."
        )
    return [neutral[sample.image] for sample in samples]


def influence(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """The size of attention times its gradient, over the neutral question's attention.

    Evidence against the answer was looked at too, so it counts. Each layer has sinks of its own,
    so each is divided on its own.
    """
    of_image, of_words = output.gradients
    sizes = _times_gradient(output.image, of_image, torch.abs).pooled
    words = _times_gradient(output.words, of_words, torch.abs).pooled if output.words else None
    neutral = of_neutral(samples, output.image.pooled, settings)
    weights: TokenWeights = []
    for row, pair in enumerate(zip(sizes, neutral, strict=True)):
        ours, theirs = (normalised(_select_head(heads, settings)) for heads in pair)  # [L, T]
        ratios = ours / (theirs + _INFLUENCE_OFFSET / theirs.shape[1])
        weights.append(
            (_select_layer(ratios, settings), select(words[row], settings) if words else None)
        )
    return weights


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


def select(layers: Tensor | Sequence[Tensor], settings: ExtractSettings) -> Tensor:
    """[L, H, ...] to [...], by `settings.layer` and `settings.head`."""
    return _select_head(_select_layer(layers, settings)[None], settings)[0]


def _select_layer(layers: Tensor | Sequence[Tensor], settings: ExtractSettings) -> Tensor:
    if settings.layer == "mean":
        return torch.stack(list(layers)).mean(0)
    return layers[settings.layer - 1 if isinstance(settings.layer, int) else -1]


def _select_head(layers: Tensor, settings: ExtractSettings) -> Tensor:
    return layers.mean(1) if settings.head == "mean" else layers[:, settings.head - 1]


def normalised(weights: Tensor) -> Tensor:
    """Summing to 1 along the last dimension, or all zero."""
    return weights / weights.sum(-1, keepdim=True).clamp(min=torch.finfo(weights.dtype).tiny)


def _select_both(
    image: AttentionLayers, words: AttentionLayers | None, settings: ExtractSettings
) -> TokenWeights:
    return [
        (select(heads, settings), select(words.pooled[row], settings) if words else None)
        for row, heads in enumerate(image.pooled)
    ]


def _times_gradient(
    attention: AttentionLayers,
    gradients: Sequence[Tensor],
    kept: Callable[[Tensor], Tensor] = torch.relu,
) -> AttentionLayers:
    pairs = zip(attention.layers, gradients, strict=True)
    products = [kept(weights.detach() * slopes) for weights, slopes in pairs]
    return AttentionLayers(products, attention.pool)


def _matrices(output: ModelOutput, kind: str, row: int) -> list[Tensor]:
    """One sample's [H, from, to] in each layer."""
    return [layer[row].detach().cpu() for layer in output.token_to_token[kind]]


def _for_the_answer(output: ModelOutput) -> Iterator[tuple[Tensor, Tensor]]:
    """Each sample's [T] and [W] in the last layer, from which the answer is made."""
    assert output.words is not None
    for image, words in zip(output.image.pooled, output.words.pooled, strict=True):
        yield image[-1].mean(0), words[-1].mean(0)
