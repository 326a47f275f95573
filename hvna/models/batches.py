"""A table of questions in the batches that a model takes, and its answers to them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

from hvna.models.base import Answer, InputImage, Sample, VQAModel

ImageSources = Mapping[str, Path | Image.Image]  # by image id; a model of features needs none

_BATCHES_A_BLOCK = 4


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
