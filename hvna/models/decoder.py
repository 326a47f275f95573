"""Decoder-only models: the answer's tokens attend to the image's tokens and the question's.

A prompt is a prefix, which ends with the image and is the same for every question, and a suffix.
Dimensions: B questions on one image, P tokens of the prefix, S of the suffix, A of the answer,
D the hidden size. Suffixes are padded on the left, between the prefix and themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import RepetitionPenaltyLogitsProcessor

from hvna.io import InputError
from hvna.models import shared_prefix
from hvna.models.base import (
    Answer,
    AttentionGraph,
    AttentionLayers,
    AttentionPaths,
    EncodedImage,
    InputImage,
    ModelOutput,
    Sample,
    Unit,
    require_finite_scores,
)
from hvna.models.generative import (
    AnswerTokens,
    PretrainedModel,
    sum_over_queries,
    to_answers,
)
from hvna.models.prompts import Prompter, Suffix

_ANY_QUESTION = "?"


@dataclass(frozen=True)
class Prefix:
    ids: Tensor  # [P]
    # [n, P, D], with the image's features in its tokens' places. Rows after the first are added to
    # the first layers' outputs, as in Qwen3-VL.
    embedded: Tensor
    is_image: Tensor  # [P]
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
    ADAPTED = r".*(language|text)_model\.layers\.\d+\.self_attn\.[qkvo]_proj"
    IMAGE_ATTENDS_BOTH_WAYS = False

    def _prepare(self) -> None:
        network, processor, generation = self.network, self.processor, self._generation
        self._decoder = network.get_decoder()
        self._decoder.config._attn_implementation = shared_prefix.NAME
        self._prompter = Prompter(processor, processor.image_token_id, generation.instruction)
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
        outputs = [model.get_image_features(**one, return_dict=True) for one in _by_tile(pixels)]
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
        deeper = [torch.cat(list(one)) for one in outputs[0].get("deepstack_features") or ()]
        return {
            "features": torch.stack([features, *deeper]),
            "ids": ids,
            "positions": positions,
            "boxes": torch.from_numpy(boxes),
        }

    def encode_image(self, image: InputImage) -> EncodedImage:
        encoding, device = self._encoding_of(image), self.network.device
        ids, positions = encoding["ids"].to(device), encoding["positions"].to(device)
        is_image = ids == self.network.config.image_token_id
        features = encoding["features"].to(device)
        # Gemma's image token may lie past its table.
        embedded = self._decoder.get_input_embeddings()(ids.where(~is_image, 0))
        embedded = F.pad(embedded, (0, 0, 0, 0, 0, len(features) - 1))
        embedded[:, is_image[0]] = features.to(embedded.dtype)
        boxes = encoding["boxes"].numpy().clip(0, 1)
        is_shown = (boxes[:, 2:] - boxes[:, :2] > 1e-9).all(1)
        image_tokens = is_image[0].nonzero()[:, 0].cpu()[is_shown]
        memory, after = self._run_prefix(embedded, is_image[0], positions), int(positions.max()) + 1
        prefix = Prefix(ids[0], embedded, is_image[0], positions, image_tokens, memory, after)
        return EncodedImage(boxes[is_shown], prefix)

    def _cut_suffix(self, ids: Tensor) -> Tensor:
        suffix = self._prompter.suffix(_ANY_QUESTION).ids
        if ids[0, -len(suffix) :].tolist() != suffix:
            raise InputError(
                "the model's processor changes the text after the image, so its questions cannot "
                "share one. Use one of docs/pretrained.md."
            )
        return ids[:, : -len(suffix)]

    def _run_prefix(
        self, embedded: Tensor, is_image: Tensor, positions: Tensor
    ) -> shared_prefix.Memory:
        context = shared_prefix.Context(
            both_ways=is_image if self.IMAGE_ATTENDS_BOTH_WAYS else None
        )
        more = {
            "visual_pos_masks": is_image[None],
            "deepstack_visual_embeds": list(embedded[1:, is_image]),
        }
        with self._gradients_if_learning():
            self._decoder(
                inputs_embeds=embedded[:1],
                position_ids=positions,
                use_cache=False,
                context=context,
                **more if len(embedded) > 1 else {},
            )
        return context.prefix

    def _gradients_if_learning(self) -> torch.set_grad_enabled:
        """The methods need those of the answer's rows alone, but an adapter acts on every row."""
        return torch.set_grad_enabled(self.learns and torch.is_grad_enabled())

    def answer_of(self, text: str) -> Answer:
        ids = self._prompter.answer_ids(text)[: self._generation.max_tokens]
        return Answer(text, (*ids, int(self._ends[-1])))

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
        memory = self._run_prefix(embedded, is_image := whole.is_image[kept], positions)
        return Prefix(
            whole.ids[kept],
            embedded,
            is_image,
            positions,
            image_tokens,
            memory,
            whole.next_position,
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
        length = rows.shape[1]
        if token_to_token:  # then the question's rows too
            context = shared_prefix.Context(prefix.memory, ids[:, :0] >= 0)
            rows = torch.cat([ids[:, :-1], rows], 1)
        states = self._feed(prefix, replace(context, record=layers), rows)[:, -length:]
        log_probs, answer_logits = said.scores(self.network.lm_head(states))
        suffix_end = len(prefix.ids) + ids.shape[1]

        def to_image(layers: Sequence[Tensor]) -> Sequence[Tensor]:
            sums = sum_over_queries([layer[:, :, -length:] for layer in layers], said.is_text)
            return sums[..., prefix.image_tokens].unbind()

        def graph(layers: Sequence[Tensor], row: int) -> AttentionGraph:
            """Without the padding before the question and after the answer."""
            start, count = len(prefix.ids), len(suffixes[row].ids)
            text = range(start, start + count - 1 + int(said.is_text[row].sum()))
            own = torch.arange(len(text)) + ids.shape[1] - count
            keys = torch.cat([torch.arange(start), start + own])
            units = [[Unit(text, range(text.stop), one[row, :, own][..., keys])] for one in layers]
            return AttentionGraph(
                units, prefix.image_tokens.tolist(), text[:count], text[count - 1 :]
            )

        def to_suffix(layers: Sequence[Tensor]) -> Sequence[Tensor]:
            sums = sum_over_queries(
                [layer[:, :, -length:, :suffix_end] for layer in layers], said.is_text
            )
            return [one[..., -len(own.ids) :] for one, own in zip(sums, suffixes, strict=True)]

        return ModelOutput(
            image=AttentionLayers(layers, to_image),
            words=AttentionLayers(layers, to_suffix),
            word_of_token=[suffix.word_of_token for suffix in suffixes],
            answers=answers,
            log_probs=log_probs,
            answer_logits=answer_logits,
            paths=AttentionPaths(layers, graph) if token_to_token else None,
        )

    def _read_questions(
        self, prefix: Prefix, samples: Sequence[Sample]
    ) -> tuple[list[Suffix], Tensor, shared_prefix.Context]:
        """The suffixes, their ids [B, S], and the context after all but their last tokens."""
        suffixes = [self._prompter.suffix(sample.question) for sample in samples]
        rows = [torch.tensor(suffix.ids, device=prefix.ids.device) for suffix in suffixes]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
        context = shared_prefix.Context(prefix.memory, ids[:, :0] >= 0)
        with self._gradients_if_learning():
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


class TwoWayDecoder(Decoder):
    """Each of the image's tokens also attends to its later ones, as in Gemma 3."""

    IMAGE_ATTENDS_BOTH_WAYS = True
