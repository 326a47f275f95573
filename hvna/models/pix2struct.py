"""Pix2Struct and MatCha (Lee et al. 2023; Liu et al. 2023): the question is drawn above the image.

A patch belongs to the image or to a word of the question by where its centre lies.
"""

import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.pix2struct.image_processing_pil_pix2struct import render_text

from hvna.attention import cell_boxes
from hvna.hub import Pretrained
from hvna.io import InputError
from hvna.models.base import (
    Answer,
    AttentionGraph,
    AttentionLayers,
    AttentionPaths,
    Boxes,
    Capabilities,
    EncodedImage,
    InputImage,
    ModelOutput,
    Sample,
    require_finite_scores,
    spans_of,
)
from hvna.models.generative import (
    AnswerTokens,
    PretrainedModel,
    self_then_cross,
    sum_over_queries,
    to_answers,
    track_gradients_from,
)

_FONT, _FONTS_ON_THE_HUB = "Arial.TTF", "ybelkada/fonts"  # which transformers draws with
_FONT_SIZE, _MARGIN, _LINE_LENGTH = 36, 5, 80  # likewise


def word_boxes(question: str, font_file: Path) -> list[tuple[int, list[float]]]:
    """Each word's place in `question.split()`, and its box in the header's pixels.

    A word that is broken over two lines has two.
    """
    font, draw = ImageFont.truetype(font_file, _FONT_SIZE), ImageDraw.Draw(Image.new("L", (1, 1)))
    step = draw.textbbox((0, 0), "A\nA", font)[3] - draw.textbbox((0, 0), "A", font)[3]
    ends, drawn, boxes = list(accumulate(map(len, question.split()))), 0, []
    for number, line in enumerate(textwrap.wrap(question, _LINE_LENGTH)):
        end = 0
        for part in line.split():
            start = line.index(part, end)
            end, top = start + len(part), _MARGIN + number * step
            left, right = (_MARGIN + font.getlength(line[:at]) for at in (start, end))
            boxes.append(
                (int(np.searchsorted(ends, drawn, "right")), [left, top, right, top + step])
            )
            drawn += len(part)
    return boxes


class Pix2Struct(PretrainedModel):
    SETTINGS = ("max_tokens",)

    @classmethod
    def capabilities_for(cls, config: Any) -> Capabilities:
        return Capabilities(
            gives={"log_probs", "gradients", "paths"},
            layers_and_heads=(config.text_config.num_layers, config.text_config.num_heads),
            tokens_follow_question=True,
            settings=cls.SETTINGS,
            limitation="its question is drawn into the image",
        )

    def _prepare(self) -> None:
        if not self.processor.image_processor.is_vqa:
            raise InputError(
                f"{self._files.name} does not read questions. Use a model that was tuned for them, "
                "such as google/matcha-chartqa."
            )
        fonts = self._files
        if not fonts.has(_FONT):
            fonts = Pretrained(
                f"the font {_FONT}, which is not beside the model", _FONTS_ON_THE_HUB, None
            )
        with fonts.loading():
            self._font = fonts.file(_FONT)
        self.network.decoder.config._attn_implementation = "eager"
        track_gradients_from(self.network.decoder.embed_tokens)

    def encode_image(self, image: InputImage) -> EncodedImage:
        return EncodedImage(np.empty((0, 4)), image.rgb())

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        return self._generate(samples, self.read_patches(samples[0])[0])

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        (sample,), network = samples, self.network
        states, shape = self.read_patches(sample)
        boxes, word_of_token = self.place_patches(sample, shape)
        header = len(word_of_token)
        answers = answers or self._generate(samples, states)
        said = AnswerTokens.of(answers, network.device)
        decoded = network.decoder(
            F.pad(said.ids[:, :-1], (1, 0), value=network.config.decoder_start_token_id),
            encoder_hidden_states=states,
            output_attentions=True,
            use_cache=False,
        )
        log_probs, answer_logits = said.scores(decoded.logits)
        depth = len(cross := decoded.cross_attentions)

        def part_of(patches: slice) -> AttentionLayers:
            return AttentionLayers(
                cross, lambda x: sum_over_queries(x, said.is_text)[..., patches].unbind()
            )

        def graph(tensors: Sequence[Tensor], row: int) -> AttentionGraph:
            patches, answer = spans_of(states.shape[1], int(said.is_text.sum()))
            layers = self_then_cross(tensors[:depth], tensors[depth:], row, answer, patches)
            return AttentionGraph(layers, patches[header:], patches[:header], answer)

        return ModelOutput(
            image=part_of(slice(header, None)),
            words=part_of(slice(header)) if header else None,
            word_of_token=[word_of_token],
            answers=answers,
            log_probs=log_probs,
            answer_logits=answer_logits,
            paths=AttentionPaths([*decoded.attentions, *cross], graph) if token_to_token else None,
            boxes=[boxes],
        )

    @torch.no_grad()
    def read_patches(self, sample: Sample) -> tuple[Tensor, tuple[int, int]]:
        """Their states [1, patches, D], with no padding, and their rows and columns."""
        # In two steps, since in one the processor takes no font.
        pixels, image = self.processor.image_processor, np.asarray(sample.image.state)
        drawn = pixels.render_header(
            image.transpose(2, 0, 1), sample.question, font_path=str(self._font)
        )
        inputs = pixels(
            drawn, is_vqa=False, input_data_format="channels_first", return_tensors="pt"
        )
        rows, columns = inputs["flattened_patches"][0, :, :2].amax(0).int().tolist()
        patches = inputs["flattened_patches"][:, : rows * columns].to(self.network.device)
        states = self.network.encoder(
            patches.to(self.network.dtype), torch.ones_like(patches[..., 0])
        )[0]
        require_finite_scores(states, [sample])
        return states, (rows, columns)

    def place_patches(
        self, sample: Sample, shape: tuple[int, int]
    ) -> tuple[Boxes, list[int | None]]:
        """The image's patches' boxes, and the word of each of the header's, which come first."""
        image, header = sample.image.state, render_text(sample.question, font_path=str(self._font))
        width = max(image.width, header.width)  # to which both are scaled
        above, below = (int(one.height * (width / one.width)) for one in (header, image))
        boxes = cell_boxes(*shape) * [1, above + below, 1, above + below] - [0, above, 0, above]
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        in_header = (centres[centres[:, 1] < 0] + [0, above]) * [
            header.width,
            header.height / above,
        ]
        word_of_token: list[int | None] = [None] * len(in_header)
        for word, box in word_boxes(sample.question, self._font):
            for patch in np.flatnonzero(
                ((in_header >= box[:2]) & (in_header < box[2:])).all(1)
            ).tolist():
                word_of_token[patch] = word
        return (boxes[len(in_header) :] / [1, below, 1, below]).clip(0, 1), word_of_token

    @torch.no_grad()
    def _generate(self, samples: Sequence[Sample], states: Tensor) -> list[Answer]:
        config, device = self.network.config, self.network.device
        said = self.network.generate(
            encoder_outputs=BaseModelOutput(states),
            max_new_tokens=self._generation.max_tokens,
            do_sample=False,
            num_beams=1,
        )
        decode = partial(self.processor.decode, skip_special_tokens=True)
        return to_answers(
            said[:, 1:], torch.tensor([config.text_config.eos_token_id], device=device), decode
        )
