"""Any model's attention for a table of questions, under any of the methods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hvna.attention import Attention
from hvna.io import InputError
from hvna.methods.catalogue import METHODS, resolve_method
from hvna.methods.settings import ExtractSettings
from hvna.methods.spatial import boxes_of
from hvna.methods.weights import contrast, normalised, repeat_neutral
from hvna.models.base import Answer, ModelOutput, Sample, VQAModel
from hvna.models.batches import ImageSources, blocks, encode, in_batches

# Every head's full matrix is kept: 70 MB a question for MCAN on 608 cells.
_BATCH_WITH_MATRICES = 8
_BATCH_WITH_GRADIENTS = 16
_MATRICES = {"token_to_token", "paths"}


def read_attention_of(
    model: VQAModel,
    questions: pd.DataFrame,
    images: ImageSources,
    each_settings: Sequence[ExtractSettings],
) -> Iterator[tuple[Answer, list[Attention]]]:
    """In the order of `blocks`: each answer, and its attention under each of the settings."""
    resolved = [resolve_method(model.capabilities, settings) for settings in each_settings]
    needs = {need for settings in resolved for need in METHODS[settings.source].needs}
    size = model.capabilities.batch_size
    if "gradients" in needs:
        size = min(size, _BATCH_WITH_GRADIENTS)
    if needs & _MATRICES:
        size = min(size, _BATCH_WITH_MATRICES)
    for block in blocks(model, questions):
        for batch in in_batches(encode(model, block, images), size):
            yield from _read_batch(model, batch, resolved, needs)


def _read_batch(
    model: VQAModel,
    asked: Sequence[Sample],
    resolved: Sequence[ExtractSettings],
    needs: set[str],
) -> list[tuple[Answer, list[Attention]]]:
    # The neutral questions share the batch, since a pass of their own would cost nearly as much.
    neutral = {one.neutral for one in resolved if METHODS[one.source].needs_neutral}
    images = dict.fromkeys(sample.image for sample in asked)
    samples = [*asked, *(Sample(image, text) for image in images for text in neutral)]
    with torch.set_grad_enabled("gradients" in needs):
        output = model.forward(samples, token_to_token=bool(needs & _MATRICES))
        weights = [METHODS[one.source].function(model, samples, output, one) for one in resolved]
    each = []
    for settings, found in zip(resolved, weights, strict=True):
        rows = [_as_attention(sample, output, row, *found[row]) for row, sample in enumerate(asked)]
        if METHODS[settings.source].is_fitted:
            heads = (normalised(one.flatten(0, 1).float().cpu()) for one in output.image.pooled)
            rows = [row.with_heads(one.numpy()) for row, one in zip(rows, heads, strict=False)]
        elif METHODS[settings.source].function is contrast:
            flags = zip(rows, repeat_neutral(samples, output, settings), strict=False)
            rows = [replace(row, repeats_neutral=flag) for row, flag in flags]
        each.append(rows)
    return [(output.answers[row], [rows[row] for rows in each]) for row in range(len(asked))]


def _as_attention(
    sample: Sample, output: ModelOutput, row: int, of_image: Tensor, of_tokens: Tensor | None
) -> Attention:
    boxes = boxes_of(sample, output, row)
    is_region, words = sample.image.is_region, sample.question.split()
    name = sample.question_id or repr(sample.question)
    if of_image.shape != (len(boxes),):
        raise InputError(
            f"the model's attention for question {name} has shape {list(of_image.shape)}, but it "
            f"gave the boxes of {len(boxes):,} image tokens."
        )
    of_words = torch.zeros(len(words))
    if of_tokens is not None:
        places = range(len(words)) if output.word_of_token is None else output.word_of_token[row]
        of_words = _sum_by_word(of_tokens.float().cpu(), places, len(words))
    if not all(part.isfinite().all() and (part >= 0).all() for part in (of_image, of_words)):
        raise InputError(
            f"the model's attention for question {name} is not finite, or is negative. "
            "Check its weights, and use extract.dtype=float32."
        )
    return Attention(
        question_id=sample.question_id,
        image_size=None,
        weights=normalised(of_image.float().cpu()).numpy(),
        boxes=boxes,
        is_region=np.zeros(len(boxes), bool) if is_region is None else is_region,
        words=words,
        word_weights=normalised(of_words).numpy(),
    )


def _sum_by_word(of_tokens: Tensor, word_of_token: Sequence[int | None], words: int) -> Tensor:
    """Tokens of no word are dropped, and a word that the model never saw gets 0."""
    places = torch.tensor([words if word is None else word for word in word_of_token])
    return torch.zeros(words + 1).index_add_(0, places[: len(of_tokens)], of_tokens)[:words]
