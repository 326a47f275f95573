"""Running any model over a table of questions, in the batches that it takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from hvna.attention import Attention
from hvna.io import InputError
from hvna.methods.catalogue import METHODS, resolve_method
from hvna.methods.settings import ExtractSettings
from hvna.methods.weights import normalised
from hvna.models.base import Answer, InputImage, ModelOutput, Sample, VQAModel

ImageSources = Mapping[str, Path | Image.Image]  # by image id; a model of features needs none

_BATCHES_A_BLOCK = 4
# Every head's full matrix is kept: 70 MB a question for MCAN on 608 cells.
_BATCH_WITH_MATRICES = 8
_BATCH_WITH_GRADIENTS = 16


def blocks(model: VQAModel, questions: pd.DataFrame) -> list[pd.DataFrame]:
    """Parts that give the same results one by one as together. Each encodes an image once."""
    if not model.capabilities.mixes_images:
        return [rows for _, rows in questions.groupby("image_id", sort=False)]
    size = _BATCHES_A_BLOCK * model.capabilities.batch_size
    return [questions[start : start + size] for start in range(0, len(questions), size)]


def encode(model: VQAModel, block: pd.DataFrame, images: ImageSources) -> list[Sample]:
    encoded = {
        image_id: model.encode_image(InputImage(image_id, images.get(image_id)))
        for image_id in block["image_id"].unique()
    }
    rows = block[["image_id", "question", "question_id"]].to_numpy()
    return [Sample(encoded[image_id], text, question_id) for image_id, text, question_id in rows]


def in_batches(samples: Sequence[Sample], size: int) -> Iterator[Sequence[Sample]]:
    return (samples[start : start + size] for start in range(0, len(samples), size))


def generate_answers(
    model: VQAModel, questions: pd.DataFrame, images: ImageSources
) -> Iterator[Answer]:
    """In the order of `blocks`."""
    for block in blocks(model, questions):
        for batch in in_batches(encode(model, block, images), model.capabilities.batch_size):
            with torch.no_grad():
                answers = model.generate(batch)
            yield from answers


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
    if "token_to_token" in needs:
        size = min(size, _BATCH_WITH_MATRICES)
    for block in blocks(model, questions):
        for batch in in_batches(encode(model, block, images), size):
            yield from _read_batch(model, batch, resolved, needs)


def _read_batch(
    model: VQAModel,
    asked: Sequence[Sample],
    resolved: Sequence[ExtractSettings],
    needs: Collection[str],
) -> list[tuple[Answer, list[Attention]]]:
    # The neutral questions share the batch, since a pass of their own would cost nearly as much.
    neutral = {one.neutral for one in resolved if METHODS[one.source].needs_neutral}
    images = dict.fromkeys(sample.image for sample in asked)
    samples = [*asked, *(Sample(image, text) for image in images for text in neutral)]
    with torch.set_grad_enabled("gradients" in needs):
        output = model.forward(samples, token_to_token="token_to_token" in needs)
        weights = [METHODS[one.source].function(model, samples, output, one) for one in resolved]
    return [
        (output.answers[row], [_as_attention(sample, output, row, *one[row]) for one in weights])
        for row, sample in enumerate(asked)
    ]


def _as_attention(
    sample: Sample, output: ModelOutput, row: int, of_image: Tensor, of_tokens: Tensor | None
) -> Attention:
    boxes = sample.image.boxes if output.boxes is None else output.boxes[row]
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
    return torch.zeros(words + 1).index_add_(0, places, of_tokens)[:words]
