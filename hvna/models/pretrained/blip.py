"""BLIP-VQA (Li et al. 2022): the question encoder's cross-attention to the image's patches.

Dimensions: B questions on one image, H heads, L question tokens, P patches.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import BlipForQuestionAnswering, BlipProcessor

from hvna.attention import Attention, cell_boxes
from hvna.datasets.images import load_rgb
from hvna.device import pick_device
from hvna.hub import Pretrained
from hvna.models.answering import word_weights

_BATCH = 16
_MAX_ANSWER_TOKENS = 20


class Blip:
    def __init__(self, pretrained: Pretrained, files: Mapping[str, Path]) -> None:
        self._processor = pretrained.load(BlipProcessor)
        self._model = pretrained.load_network(BlipForQuestionAnswering).to(pick_device())
        self._files = files
        vision = self._model.config.vision_config
        side = vision.image_size // vision.patch_size
        self._boxes = cell_boxes(side, side)  # the processor squeezes the whole image to a square

    @torch.inference_mode()
    def answer(self, questions: pd.DataFrame) -> Iterator[tuple[str, Attention]]:
        for image_id, asked in questions.groupby("image_id", sort=False):
            image = load_rgb(self._files[str(image_id)])
            pixels = self._processor.image_processor(image, return_tensors="pt").pixel_values
            patches = self._model.vision_model(pixels.to(self._model.device))[0]  # [1, 1 + P, D]
            for start in range(0, len(asked), _BATCH):
                yield from self._ask(asked.iloc[start : start + _BATCH], patches)

    def _ask(self, asked: pd.DataFrame, patches: Tensor) -> Iterator[tuple[str, Attention]]:
        model, config = self._model, self._model.config.text_config
        words = [text.split() for text in asked["question"]]
        tokens = self._processor.tokenizer(
            words,
            is_split_into_words=True,
            padding=True,
            truncation=True,
            max_length=config.max_position_embeddings,
            return_tensors="pt",
        ).to(model.device)
        # One image broadcasts over the batch, so its keys and values are computed once.
        encoded = model.text_encoder(
            input_ids=tokens.input_ids,
            attention_mask=tokens.attention_mask,
            encoder_hidden_states=patches,
            output_attentions=True,
        )
        # The model's own `generate` lets the decoder read padding, which changes answers.
        context = {
            "input_ids": torch.full_like(tokens.input_ids[:, :1], model.decoder_start_token_id),
            "encoder_hidden_states": encoded.last_hidden_state,
            "encoder_attention_mask": tokens.attention_mask,
        }
        generated = model.text_decoder.generate(
            **context,
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            max_new_tokens=_MAX_ANSWER_TOKENS,
        )
        answers = self._processor.batch_decode(generated, skip_special_tokens=True)
        first_step = model.text_decoder(**context, output_attentions=True)
        to_patches = _mean(encoded.cross_attentions)[:, :, 1:]  # [B, L, P], less the class token
        to_tokens = _mean(first_step.cross_attentions)[:, 0]  # [B, L]

        is_region = np.zeros(len(self._boxes), bool)
        for row, question_id in enumerate(asked["question_id"]):
            places = tokens.word_ids(row)
            real = [token for token, place in enumerate(places) if place is not None]
            weights = _normalised(to_patches[row, real].sum(0))
            by_word = word_weights(
                _normalised(to_tokens[row, real]), [places[at] for at in real], len(words[row])
            )
            yield (
                answers[row],
                Attention(question_id, None, weights, self._boxes, is_region, words[row], by_word),
            )


def _mean(layers: tuple[Tensor, ...]) -> Tensor:
    """[B, H, queries, keys] per layer to [B, queries, keys]."""
    return torch.stack([layer.mean(1) for layer in layers]).mean(0)


def _normalised(weights: Tensor) -> NDArray[np.float32]:
    return (weights / weights.sum()).cpu().numpy()
