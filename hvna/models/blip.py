"""BLIP-VQA (Li et al. 2022): the question attends to the image, and the answer to the question.

Dimensions: B questions on one image, P patches, D the hidden size.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hvna.models.base import (
    Answer,
    AttentionGraph,
    AttentionLayers,
    AttentionPaths,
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
    tokenise_words,
    track_gradients_from,
)


def _mask_padding(_: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """transformers 5.27 hands the mask to cross-attention under a name that it ignores."""
    return args, {"encoder_attention_mask": kwargs.get("attention_mask")} | kwargs


class _FusedAttention(nn.Module):
    """The vision encoder's self-attention with the fused kernel. Its weights are never read."""

    def __init__(self, eager: Any) -> None:
        super().__init__()
        self.qkv, self.projection, self._heads = eager.qkv, eager.projection, eager.num_heads

    def forward(self, hidden_states: Tensor, **_: Any) -> tuple[Tensor, None]:
        by_head = self.qkv(hidden_states).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*by_head)
        return self.projection(mixed.transpose(1, 2).flatten(2)), None


def _paths(encoded: Any, decoded: Any, is_real: Tensor, said: AnswerTokens) -> AttentionPaths:
    """The question reads the patches, and the answer reads the question."""
    parts = (
        encoded.attentions,
        encoded.cross_attentions,
        decoded.attentions,
        decoded.cross_attentions,
    )
    of_parts = spans_of(*map(len, parts))

    def graph(tensors: Sequence[Tensor], row: int) -> AttentionGraph:
        own, seen, said_own, read = (tensors[span.start : span.stop] for span in of_parts)
        lengths = seen[0].shape[3], int(is_real[row].sum()), int(said.is_text[row].sum())
        patches, question, answer = spans_of(*lengths)
        layers = self_then_cross(own, seen, row, question, patches)
        layers += self_then_cross(said_own, read, row, answer, question)
        return AttentionGraph(layers, patches[1:], question, answer)

    return AttentionPaths([tensor for part in parts for tensor in part], graph)


class Blip(PretrainedModel):
    SETTINGS = ("max_tokens",)
    # The decoder's part learns from the answers alone, so the attention's loss cannot swamp it.
    ADAPTED = (
        r"text_encoder\..*\.(crossattention\.self\.(query|key)|(intermediate|output)\.dense)"
        r"|text_decoder\..*\.crossattention\.self\.(query|value)"
    )

    def _prepare(self) -> None:
        network, self._config = self.network, self.network.config.text_config
        for layer in network.vision_model.encoder.layers:
            layer.self_attn = _FusedAttention(layer.self_attn)
        for layer in network.text_decoder.bert.encoder.layer:
            layer.crossattention.self.register_forward_pre_hook(_mask_padding, with_kwargs=True)
        track_gradients_from(network.text_encoder.embeddings)
        track_gradients_from(network.text_decoder.bert.embeddings)

    @torch.no_grad()
    def run_vision_encoder(self, image: InputImage) -> dict[str, Tensor]:
        inputs, boxes = self._process(image)
        patches = self.network.vision_model(inputs["pixel_values"].to(self.network.dtype))[0]
        return {"features": patches, "boxes": torch.from_numpy(boxes)}

    def encode_image(self, image: InputImage) -> EncodedImage:
        encoding = self._encoding_of(image)
        patches = encoding["features"].to(self.network.device, self.network.dtype)  # [1, 1 + P, D]
        return EncodedImage(encoding["boxes"].numpy(), patches)

    def answer_of(self, text: str) -> Answer:
        ids = self.processor.tokenizer(text, split_special_tokens=True).input_ids[1:-1]
        return Answer(text, (*ids[: self._generation.max_tokens], self._config.sep_token_id))

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        tokens, encoded = self._encode_questions(samples)
        return self._generate(samples, tokens, encoded)

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        tokens, encoded = self._encode_questions(samples)
        answers = answers or self._generate(samples, tokens, encoded)
        said = AnswerTokens.of(answers, self.network.device)
        decoded = self.network.text_decoder(
            F.pad(said.ids[:, :-1], (1, 0), value=self.network.decoder_start_token_id),
            encoder_hidden_states=encoded.last_hidden_state,
            encoder_attention_mask=tokens.attention_mask,
            output_attentions=True,
        )
        word_of_token = [tokens.word_ids(row) for row in range(len(samples))]
        is_word = [[word is not None for word in row] for row in word_of_token]
        asking = torch.tensor(is_word, device=self.network.device)
        log_probs, answer_logits = said.scores(decoded.logits)
        return ModelOutput(
            image=AttentionLayers(
                encoded.cross_attentions,
                lambda layers: sum_over_queries(layers, asking)[..., 1:].unbind(),  # no class token
            ),
            words=AttentionLayers(
                decoded.cross_attentions,
                lambda layers: sum_over_queries(layers, said.is_text).unbind(),
            ),
            word_of_token=word_of_token,
            answers=answers,
            log_probs=log_probs,
            answer_logits=answer_logits,
            paths=_paths(encoded, decoded, tokens.attention_mask, said) if token_to_token else None,
        )

    def _encode_questions(self, samples: Sequence[Sample]) -> tuple[Any, Any]:
        """The tokenizer's output, and the text encoder's."""
        most = self._config.max_position_embeddings
        tokens = tokenise_words(self.processor.tokenizer, samples, most).to(self.network.device)
        image = samples[0].image
        patches = (
            image.state if image.mask is None else image.state[:, [True, *image.mask.tolist()]]
        )
        # One image broadcasts over the batch, so its keys and values are computed once.
        return tokens, self.network.text_encoder(
            input_ids=tokens.input_ids,
            attention_mask=tokens.attention_mask,
            encoder_hidden_states=patches,
            output_attentions=True,
        )

    def _generate(self, samples: Sequence[Sample], tokens: Any, encoded: Any) -> list[Answer]:
        device, end = self.network.device, self._config.sep_token_id
        require_finite_scores(encoded.last_hidden_state, samples)
        said = self.network.text_decoder.generate(
            input_ids=torch.full(
                (len(samples), 1), self.network.decoder_start_token_id, device=device
            ),
            encoder_hidden_states=encoded.last_hidden_state,
            encoder_attention_mask=tokens.attention_mask,
            eos_token_id=end,
            pad_token_id=self._config.pad_token_id,
            max_new_tokens=self._generation.max_tokens,
        )
        decode = partial(self.processor.decode, skip_special_tokens=True)
        return to_answers(said[:, 1:], torch.tensor([end], device=device), decode)
