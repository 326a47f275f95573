"""Any pretrained model, over questions on image files. Each image is encoded once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModelForImageTextToText,
    AutoTokenizer,
    BlipForQuestionAnswering,
    ProcessorMixin,
    Qwen2VLImageProcessorPil,
)

from hvna.attention import Attention
from hvna.core.errors import InputError
from hvna.core.params import ExtractParams
from hvna.datasets.images import load_rgb
from hvna.device import pick_device
from hvna.hub import Pretrained
from hvna.models.answering import check_place, require_finite
from hvna.models.names import FAMILIES, resolve_source
from hvna.models.pretrained.blip import Blip
from hvna.models.pretrained.decoder import Decoder
from hvna.models.pretrained.geometry import GEOMETRIES, View
from hvna.models.pretrained.replies import Adapter, Reply, read_reply

_BATCH = 16


class PretrainedModel:
    def __init__(self, found: Pretrained, files: Mapping[str, Path], params: ExtractParams) -> None:
        self.family = FAMILIES[found.architecture]
        self.reading, self._files = resolve_source(self.family, params), files
        self._config = (found.base or found).load(AutoConfig)
        self._refuse_quantised_gradients([self.reading.source])
        # Pillow's backend, so that pixels do not depend on whether torchvision is installed.
        # Qwen2.5-VL's folders name a class that transformers has since dropped.
        pixels = found.having("preprocessor_config.json", "processor_config.json")
        self._processor = (
            pixels.load(Qwen2VLImageProcessorPil)
            if self.family == "Qwen2.5-VL"
            else pixels.load(AutoImageProcessor, backend="pil")
        )
        words = found.having("tokenizer.json", "tokenizer.model", "vocab.txt", "vocab.json")
        is_blip, tokenizer = self.family == "BLIP", words.load(AutoTokenizer)
        loader = BlipForQuestionAnswering if is_blip else AutoModelForImageTextToText
        network = found.load_network(loader, params.dtype).requires_grad_(False).to(pick_device())
        self._adapter: Adapter = (
            Blip(network, tokenizer, params)
            if is_blip
            else Decoder(network, tokenizer, _chat_template(pixels, tokenizer), params)
        )
        self.layers_and_heads = self._adapter.layers_and_heads
        self.cut_off: set[str] = set()
        check_place(self.reading, *self.layers_and_heads)

    def _refuse_quantised_gradients(self, sources: Collection[str]) -> None:
        """Some quantised kernels pass no gradient back, with only a warning."""
        if "gradient" in sources and getattr(self._config, "quantization_config", None):
            raise InputError(
                "the model's weights are quantised, so its gradients cannot be relied on. Use the "
                "source raw or contrast, or the model in full precision."
            )

    def blocks(self, questions: pd.DataFrame) -> list[pd.DataFrame]:
        return [asked for _, asked in questions.groupby("image_id", sort=False)]

    def predict(self, questions: pd.DataFrame) -> Iterator[str]:
        cheapest = self.reading.model_copy(update={"source": "raw"})
        for answer, (attention,) in self.read_many(questions, [cheapest]):
            require_finite(attention)  # or the answer is noise
            yield answer

    def answer(self, questions: pd.DataFrame) -> Iterator[tuple[str, Attention]]:
        for answer, (attention,) in self.read_many(questions, [self.reading]):
            yield answer, attention

    def read_many(
        self, questions: pd.DataFrame, readings: Sequence[ExtractParams]
    ) -> Iterator[tuple[str, list[Attention]]]:
        """Each question's answer, and its attention under each of `readings`."""
        for asked in self.blocks(questions):
            view = self.view(self._files[asked["image_id"].iloc[0]])
            texts = asked["question"].tolist()
            boxes = view.boxes.clip(0, 1)
            shown = (boxes[:, 2:] - boxes[:, :2] > 1e-9).all(1)  # the others hold only padding
            replies, neutral = self._ask(view, texts, {reading.source for reading in readings})
            for question_id, text, reply in zip(asked["question_id"], texts, replies, strict=True):
                place = boxes[shown], np.zeros(shown.sum(), bool), text.split()
                read = (
                    read_reply(reply, neutral, one, torch.from_numpy(shown)) for one in readings
                )
                each = [Attention(question_id, None, t.numpy(), *place, w.numpy()) for t, w in read]
                self.cut_off |= {question_id} if reply.cut_off else set()
                yield reply.answer, each

    def view(self, file: Path) -> View:
        try:
            return GEOMETRIES[self.family](load_rgb(file), self._processor, self._config)
        except ValueError as error:
            raise InputError(f"{file} is not an image that the model takes ({error}).") from error

    def _ask(
        self, view: View, texts: list[str], sources: Collection[str]
    ) -> tuple[list[Reply], Reply | None]:
        """The replies, and the neutral prompt's if a source needs it."""
        self._refuse_quantised_gradients(sources)
        seen, replies = self._adapter.see(view), []
        texts = texts + [self.reading.neutral] * ("contrast" in sources)
        for start in range(0, len(texts), _BATCH):
            replies += self._adapter.ask(seen, texts[start : start + _BATCH], "gradient" in sources)
        neutral = replies.pop() if "contrast" in sources else None
        return replies, neutral


class _ProcessorFiles:
    """Reads a processor's settings without building it, which for some needs torchvision."""

    from_pretrained = ProcessorMixin.get_processor_dict


def _chat_template(found: Pretrained, tokenizer: Any) -> str:
    template = found.load(_ProcessorFiles)[0].get("chat_template") or tokenizer.chat_template
    if not template:
        raise InputError(
            f"{found.name} has no chat template. Use the family's instruction-tuned model."
        )
    return str(template["default"] if isinstance(template, dict) else template)
