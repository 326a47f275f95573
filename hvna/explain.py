"""One question on one image: the answer, and where the model looked."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from hvna.attention import Attention
from hvna.config import validated
from hvna.data.images import image_id_of, load_rgb, upright_rgb
from hvna.io import InputError, say
from hvna.maps.render import remap
from hvna.maps.resize import resize_matrix
from hvna.maps.settings import RemapSettings
from hvna.methods.catalogue import METHODS, describe_method, methods_of, resolve_method
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.models.base import VQAModel
from hvna.models.choice import choose_existing
from hvna.models.function import as_model
from hvna.models.loading import load_chosen
from hvna.models.settings import GenerationSettings
from hvna.report import drawing
from hvna.report.cautions import REPEATS_NEUTRAL

_MAP_SIZE = 448  # cells a side, which the usual grids of 7, 14 and 16 tokens divide


@dataclass(frozen=True)
class Explanation:
    answer: str
    map: NDArray[np.float32] = field(repr=False)
    """[height, width], as the image's pixels. It sums to 1, or is all zero."""
    words: list[str]
    """The question, split at white space."""
    word_weights: NDArray[np.float32]
    """One for each word. They are all zero if the model does not attend to words."""
    method: str
    """With its layer and head, where it has them."""
    cautions: list[str]
    """Such as that the answer was cut off, or that the model does not know a word."""
    image: Image.Image = field(repr=False)
    attention: Attention = field(repr=False)
    """The model's own tokens, with their `weights` and `boxes`."""

    def overlay(self) -> Image.Image:
        """The map over the image, as a picture to show or `.save`."""
        return drawing.overlay(self.image, self.map)


@dataclass(frozen=True)
class Model:
    """A loaded model, ready for any number of questions."""

    model: VQAModel = field(repr=False)
    name: str

    @property
    def methods(self) -> list[str]:
        """Those that `explain` takes for this model."""
        return [name for name in methods_of(self.model.capabilities) if not METHODS[name].is_fitted]

    def explain(
        self,
        image: str | Path | Image.Image | ArrayLike,
        question: str,
        method: str = "auto",
        *,
        layer: int | str = "auto",
        head: int | str = "mean",
        neutral: str = ExtractSettings().neutral,
    ) -> Explanation:
        """`image` is a file, a PIL image, or an array [height, width, 3] of bytes."""
        if not question.strip():
            raise InputError("the question is empty.")
        chosen = {"source": method, "layer": layer, "head": head, "neutral": neutral}
        settings = resolve_method(self.model.capabilities, validated(chosen, ExtractSettings, ""))
        if METHODS[settings.source].is_fitted:
            raise InputError(
                f"{settings.source} is fitted to a study's gaze, so it runs only in one."
            )
        image_id, pixels = _identify(image)
        # With no id, the question cannot pick up the prior of one of a study's.
        asked = pd.DataFrame([{"question_id": "", "image_id": image_id, "question": question}])
        answer, (attention,) = next(
            read_attention_of(self.model, asked, {image_id: pixels}, [settings])
        )
        attention = replace(attention, image_size=pixels.size)
        square = remap([attention], RemapSettings(size=_MAP_SIZE))[0]
        down, across = (resize_matrix(_MAP_SIZE, side, "area") for side in pixels.size[::-1])
        method = settings.source
        if describe_method(self.model.capabilities, settings)["has_layers"]:
            method += f", layer {settings.layer}, head {settings.head}"
        cautions = (
            self.model.cautions(image_id, question) if hasattr(self.model, "cautions") else []
        )
        if attention.repeats_neutral:
            cautions.append(f"Here {REPEATS_NEUTRAL}")
        if answer.cut_off:
            cautions.append("The answer had not ended at max_tokens, and was cut off.")
        return Explanation(
            answer=answer.text,
            map=down.astype(np.float32) @ square @ across.T.astype(np.float32),
            words=attention.words,
            word_weights=attention.word_weights,
            method=method,
            cautions=cautions,
            image=pixels,
            attention=attention,
        )


def _identify(image: Any) -> tuple[str, Image.Image]:
    """A model that reads stored features finds them by the file's name."""
    if isinstance(image, str | Path):
        return image_id_of(Path(image).name), load_rgb(Path(image).expanduser())
    if not isinstance(image, Image.Image):
        values = np.asarray(image)
        is_picture = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))
        if values.dtype != np.uint8 or not is_picture:
            raise InputError(
                f"the image is {values.dtype} values of shape {values.shape}. Give a file, a PIL "
                "image, or uint8 values of shape [height, width, 3]."
            )
        image = Image.fromarray(values)
    name = Path(getattr(image, "filename", "")).name
    return image_id_of(name) if name else "(no file)", upright_rgb(image)


def load_model(name: str | Path | VQAModel | Callable[..., Any], **generation: Any) -> Model:
    """From a hub id, a model's folder, `my_module:build`, or what such a `build()` returns.

    `generation` may have `instruction`, `max_tokens`, `max_pixels` and `dtype`, as in `extract`.
    """
    settings = validated(generation, GenerationSettings, "load_model")
    if not isinstance(name, str | Path):
        label = getattr(name, "__name__", type(name).__name__)
        return Model(as_model(name, label), label)
    text = f"./{name}" if isinstance(name, Path) and not name.exists() else str(name)
    return Model(load_chosen(choose_existing(text, "model"), settings, "model")[0], str(name))


def explain_to_file(image: Path, question: str, name: str, out: Path, **options: str) -> None:
    """All of `hvna explain`. The `options` are those of `Model.explain`."""
    if out.suffix.lower() not in drawing.FORMATS or (out.exists() and out.samefile(image)):
        formats = ", ".join(drawing.FORMATS)
        raise InputError(f"--out {out} must be a {formats} file other than the image.")
    if out.exists() and not drawing.is_our_figure(out):
        raise InputError(f"{out} exists, and this hvna did not draw it. Give another --out.")
    load_rgb(image)  # a bad image is named before the model loads
    found = load_model(name).explain(image, question, **options)
    caption = f"{name}: {found.method}"
    figure = drawing.explanation(found.image, found.map, found.attention, found.answer, caption)
    say("\n".join([*found.cautions, found.answer]))
    drawing.save_figure(figure, out)
    say(f"Wrote {out} ({caption}).")
