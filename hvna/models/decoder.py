"""Decoder-only models: the answer's tokens attend to the image's tokens and the question's.

A prompt is a prefix, which ends with the image and is the same for every question, and a suffix.
Dimensions: B questions on one image, P tokens of the prefix, S of the suffix, A of the answer,
D the hidden size. Suffixes are padded on the left, between the prefix and themselves.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import RepetitionPenaltyLogitsProcessor

from hvna.io import InputError
from hvna.models import shared_prefix
from hvna.models.base import (
    Answer,
    AttentionLayers,
    EncodedImage,
    InputImage,
    ModelOutput,
    Sample,
    require_finite_scores,
)
from hvna.models.generative import (
    AnswerTokens,
    PretrainedModel,
    sum_over_queries,
    to_answers,
)

_ANY_QUESTION = "?"


@dataclass(frozen=True)
class Suffix:
    ids: list[int]
    word_of_token: list[int | None]  # places in `question.split()`


class Prompter:
    """Puts a question in the model's own chat template."""

    def __init__(self, processor: Any, image_token_id: int, instruction: str) -> None:
        if not processor.chat_template:
            raise InputError("the model has no chat template. Use its instruction-tuned version.")
        self._processor, self._instruction = processor, instruction
        self._image_token_id = image_token_id
        added = processor.tokenizer.added_tokens_decoder.values()
        self._special_tokens = [token.content for token in added if token.special]

    def text(self, question: str) -> dict[str, Any]:
        """The whole prompt, as arguments for the processor or its tokenizer."""
        asked = self._with_instruction(question)
        for token in filter(asked.__contains__, self._special_tokens):
            raise InputError(
                f"the question {asked!r} holds {token}, which the model reads as a command and "
                "not as text. Reword it."
            )
        content = [{"type": "image"}, {"type": "text", "text": asked}]
        text = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        start = self._processor.tokenizer.bos_token
        return {"text": text, "add_special_tokens": not (start and text.startswith(start))}

    def suffix(self, question: str) -> Suffix:
        prompt, tokenizer = self.text(question), self._processor.tokenizer
        encoded = tokenizer(**prompt).encodings[0]
        start = -1
        if self._image_token_id in encoded.ids:
            first = encoded.ids.index(self._image_token_id) + 1
            after_image = encoded.offsets[first - 1][1]
            start = prompt["text"].find(self._with_instruction(question), after_image)
        if start < 0:
            raise InputError(
                "the model's chat template does not put the image before the question."
            )
        spans = [word.span() for word in re.finditer(r"\S+", question.strip())]
        word_of_token = []
        for low, high in np.array(encoded.offsets[first:]) - start:
            touched = (
                word for word, (begin, end) in enumerate(spans) if low < end and high > begin
            )
            word_of_token.append(next(touched, None))
        return Suffix(encoded.ids[first:], word_of_token)

    def _with_instruction(self, question: str) -> str:
        return "\n".join(filter(None, [question.strip(), self._instruction]))


@dataclass(frozen=True)
class Prefix:
    ids: Tensor  # [P]
    embedded: Tensor  # [1, P, D], with the image's features in its tokens' places
    positions: Tensor  # [..., P]
    image_tokens: Tensor  # [T]: the places of those that hold more than padding
    memory: shared_prefix.Memory
    next_position: int


def _by_tile(pixels: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """Of an image in tiles [1, tiles, ...]. One tile's activations stay in a CPU's cache."""
    values = pixels["pixel_values"]
    if values.ndim != 5 or not values.is_cpu:
        return [pixels]
    return [{name: one[:, [at]] for name, one in pixels.items()} for at in range(values.shape[1])]


class Decoder(PretrainedModel):
    SETTINGS = ("instruction", "max_tokens")

    def _prepare(self) -> None:
        network, processor, generation = self.network, self.processor, self._generation
        self._decoder = network.get_decoder()
        self._decoder.config._attn_implementation = shared_prefix.NAME
        self._prompter = Prompter(processor, network.config.image_token_id, generation.instruction)
        # A fine-tuned model often ends on its tokenizer's token, which its config was never told.
        named = (network.generation_config.eos_token_id, processor.tokenizer.eos_token_id)
        ends = [end for ids in named if ids is not None for end in np.ravel(ids).tolist()]
        self._ends = torch.tensor(ends, device=network.device)
        penalty = network.generation_config.repetition_penalty or 1
        self._penalty = RepetitionPenaltyLogitsProcessor(float(penalty))

    @torch.no_grad()
    def run_vision_encoder(self, image: InputImage) -> dict[str, Tensor]:
        model = self.network.model
        inputs, boxes = self._process(image, **self._prompter.text(_ANY_QUESTION))
        ids = self._cut_suffix(inputs["input_ids"])  # [1, P]
        pixels = {
            name: value for name, value in inputs.items() if name.startswith(("pix", "image"))
        }
        pixels["pixel_values"] = pixels["pixel_values"].to(self.network.dtype)
        outputs = (model.get_image_features(**one, return_dict=True) for one in _by_tile(pixels))
        features = torch.cat([part for output in outputs for part in output.pooler_output])
        is_image = ids == self.network.config.image_token_id
        if not len(features) == len(boxes) == is_image.sum():
            raise InputError(
                f"the model makes {len(features):,} tokens of an image, where its family makes "
                f"{len(boxes):,}, so hvna cannot place them. Use one of docs/pretrained.md."
            )
        positions = torch.arange(ids.shape[1], device=ids.device)[None]
        if hasattr(model, "get_rope_index"):  # an image token's position is its row and column
            positions, _ = model.get_rope_index(ids, is_image.int(), inputs["image_grid_thw"])
        return {
            "features": features,
            "ids": ids,
            "positions": positions,
            "boxes": torch.from_numpy(boxes),
        }

    @torch.no_grad()
    def encode_image(self, image: InputImage) -> EncodedImage:
        encoding, device = self._encoding_of(image), self.network.device
        ids, positions = encoding["ids"].to(device), encoding["positions"].to(device)
        is_image = ids == self.network.config.image_token_id
        embedded = self._decoder.get_input_embeddings()(ids)
        embedded[is_image] = encoding["features"].to(device, embedded.dtype)
        boxes = encoding["boxes"].numpy().clip(0, 1)
        is_shown = (boxes[:, 2:] - boxes[:, :2] > 1e-9).all(1)
        image_tokens = is_image[0].nonzero()[:, 0].cpu()[is_shown]
        memory, after = self._run_prefix(embedded, positions), int(positions.max()) + 1
        prefix = Prefix(ids[0], embedded, positions, image_tokens, memory, after)
        return EncodedImage(boxes[is_shown], prefix)

    def _cut_suffix(self, ids: Tensor) -> Tensor:
        suffix = self._prompter.suffix(_ANY_QUESTION).ids
        if ids[0, -len(suffix) :].tolist() != suffix:
            raise InputError(
                "the model's processor changes the text after the image, so its questions cannot "
                "share one. Use one of docs/pretrained.md."
            )
        return ids[:, : -len(suffix)]

    def _run_prefix(self, embedded: Tensor, positions: Tensor) -> shared_prefix.Memory:
        context = shared_prefix.Context()
        self._decoder(
            inputs_embeds=embedded, position_ids=positions, use_cache=False, context=context
        )
        return context.prefix

    @torch.no_grad()
    def _prefix_of(self, image: EncodedImage) -> Prefix:
        """A mask needs the prefix again, since later tokens have attended to the masked ones."""
        whole: Prefix = image.state
        if image.mask is None:
            return whole
        kept, mask = torch.ones(len(whole.ids), dtype=torch.bool), torch.tensor(image.mask)
        kept[whole.image_tokens[~mask]] = False
        embedded, positions = whole.embedded[:, kept], whole.positions[..., kept]
        image_tokens = (kept.cumsum(0) - 1)[whole.image_tokens[mask]]
        memory = self._run_prefix(embedded, positions)
        return Prefix(
            whole.ids[kept], embedded, positions, image_tokens, memory, whole.next_position
        )

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        prefix = self._prefix_of(samples[0].image)
        _, ids, context = self._read_questions(prefix, samples)
        return self._generate(samples, prefix, context, ids)

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        prefix = self._prefix_of(samples[0].image)
        suffixes, ids, context = self._read_questions(prefix, samples)
        if answers is None:
            own_context = replace(context, suffix=dict(context.suffix))
            answers = self._generate(samples, prefix, own_context, ids)
        # The answer's rows, all at once, so that they can be kept and differentiated.
        said, layers = AnswerTokens.of(answers, ids.device), list[Tensor]()
        rows = torch.cat([ids[:, -1:], said.ids[:, :-1]], 1)
        states = self._feed(prefix, replace(context, record=layers), rows)
        log_probs, answer_logits = said.scores(self.network.lm_head(states))
        suffix_end = len(prefix.ids) + ids.shape[1]

        def to_image(layers: Sequence[Tensor]) -> Sequence[Tensor]:
            return sum_over_queries(layers, said.is_text)[..., prefix.image_tokens].unbind()

        def to_suffix(layers: Sequence[Tensor]) -> Sequence[Tensor]:
            sums = sum_over_queries([layer[..., :suffix_end] for layer in layers], said.is_text)
            return [one[..., -len(own.ids) :] for one, own in zip(sums, suffixes, strict=True)]

        return ModelOutput(
            image=AttentionLayers(layers, to_image),
            words=AttentionLayers(layers, to_suffix),
            word_of_token=[suffix.word_of_token for suffix in suffixes],
            answers=answers,
            log_probs=log_probs,
            answer_logits=answer_logits,
        )

    @torch.no_grad()
    def _read_questions(
        self, prefix: Prefix, samples: Sequence[Sample]
    ) -> tuple[list[Suffix], Tensor, shared_prefix.Context]:
        """The suffixes, their ids [B, S], and the context after all but their last tokens."""
        suffixes = [self._prompter.suffix(sample.question) for sample in samples]
        rows = [torch.tensor(suffix.ids, device=prefix.ids.device) for suffix in suffixes]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
        context = shared_prefix.Context(prefix.memory, ids[:, :0] >= 0)
        self._feed(prefix, context, ids[:, :-1])
        return suffixes, ids, context

    def _feed(self, prefix: Prefix, context: shared_prefix.Context, ids: Tensor) -> Tensor:
        """The last layer's states for more `ids` [B, n], of which padding is negative."""
        assert context.real is not None
        context.real = torch.cat([context.real, ids >= 0], 1)
        positions = prefix.next_position - 1 + context.real.cumsum(1)[:, -ids.shape[1] :]
        embedded = self._decoder.get_input_embeddings()(ids.clamp(min=0))
        states: Tensor = self._decoder(
            inputs_embeds=embedded.requires_grad_(torch.is_grad_enabled()),
            position_ids=positions,
            use_cache=False,
            context=context,
        ).last_hidden_state
        return states

    @torch.no_grad()
    def _generate(
        self, samples: Sequence[Sample], prefix: Prefix, context: shared_prefix.Context, ids: Tensor
    ) -> list[Answer]:
        """Greedily, until every answer has ended."""
        # Padding counts as a token that the prompt has anyway, so that it is not penalised.
        prompts = [prefix.ids.expand(len(ids), -1), ids.where(ids >= 0, prefix.ids[0])]
        so_far = torch.cat(prompts, 1)
        start = so_far.shape[1]
        for _ in range(self._generation.max_tokens):
            logits = self.network.lm_head(self._feed(prefix, context, so_far[:, -1:])[:, 0]).float()
            require_finite_scores(logits, samples)
            so_far = torch.cat([so_far, self._penalty(so_far, logits).argmax(1, keepdim=True)], 1)
            if torch.isin(so_far[:, start:], self._ends).any(1).all():
                break
        return to_answers(so_far[:, start:], self._ends, self._decode)

    def _decode(self, ids: list[int]) -> str:
        text: str = self.processor.decode(ids, skip_special_tokens=True)
        return text.strip().removesuffix(".").lower()  # as the data sets write answers
