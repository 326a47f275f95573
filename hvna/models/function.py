"""A plain function from an image and a question to an answer and a map, as a `VQAModel`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from hvna.attention import cell_boxes
from hvna.data.gaze.map_files import is_picture_shaped
from hvna.io import InputError
from hvna.maps.resize import resize_matrix
from hvna.maps.store import GRID
from hvna.models.base import (
    Answer,
    AttentionLayers,
    Capabilities,
    EncodedImage,
    InputImage,
    ModelOutput,
    Sample,
    VQAModel,
)

_RETURN = "Return the answer and a 2D map of [rows, columns] over the whole image."


def as_model(built: Any, name: str) -> VQAModel:
    """From what a user's `build()` returned."""
    if isinstance(built, nn.Module):
        built.eval()
    if isinstance(built, VQAModel):
        return built
    if not callable(built):
        raise InputError(
            f"model {name} gave {type(built).__name__}. Return a function of an image and a "
            "question, or an object with capabilities, encode_image, generate and forward; see "
            "docs/python.md."
        )
    return FunctionModel(built, name)


@dataclass(frozen=True)
class FunctionModel:
    function: Callable[[Image.Image, str], Any]
    name: str
    capabilities: ClassVar = Capabilities(limitation="it is a plain function")

    def encode_image(self, image: InputImage) -> EncodedImage:
        return EncodedImage(np.empty((0, 4)), image.rgb())  # each map brings its own boxes

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        return [self._call(sample)[0] for sample in samples]

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        answers, maps = zip(*map(self._call, samples), strict=True)
        weights = [torch.from_numpy(values).reshape(1, 1, -1) for values in maps]
        return ModelOutput(
            image=AttentionLayers(weights, pool=list),
            answers=answers,
            boxes=[cell_boxes(*values.shape) for values in maps],
        )

    def _call(self, sample: Sample) -> tuple[Answer, NDArray[np.float32]]:
        image: Image.Image = sample.image.state
        with torch.enable_grad():  # the function may make its map from gradients
            returned = self.function(image.copy(), sample.question)
        where = f"model {self.name}, for question {sample.question_id or repr(sample.question)},"
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise InputError(f"{where} returned {type(returned).__name__}. {_RETURN}")
        answer, values = returned
        if not isinstance(answer, str | int | float | np.generic):
            raise InputError(f"{where} gave {type(answer).__name__} as its answer. {_RETURN}")
        return Answer(str(answer)), _checked_map(values, image, where)


def _checked_map(given: Any, image: Image.Image, where: str) -> NDArray[np.float32]:
    """Summing to 1, or all zero, with no more cells a side than the verdict uses."""
    if isinstance(given, Tensor):
        given = given.detach().cpu().double()
    values = np.asarray(given).squeeze()
    if values.ndim != 2 or values.dtype.kind not in "fiub" or not is_picture_shaped(values.shape):
        raise InputError(f"{where} gave {values.dtype} values of shape {values.shape}. {_RETURN}")
    if values.shape == image.size and image.width != image.height:
        raise InputError(f"{where} gave a map that is transposed against its image. {_RETURN}")
    values = values.astype(np.float64)
    if not np.isfinite(values).all() or values.min() < 0:
        raise InputError(
            f"{where} gave a map with negative, infinite or NaN values. Return attention weights; "
            "of logits, take the softmax, and of gradients, the positive part."
        )
    down, across = (resize_matrix(side, min(side, GRID), "area") for side in values.shape)
    return np.asarray(down @ (values / (values.sum() or 1)) @ across.T, np.float32)
