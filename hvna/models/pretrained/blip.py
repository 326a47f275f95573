"""BLIP-VQA (Li et al. 2022): the question attends to the image, and the answer to the question.

Dimensions: B questions on one image, P patches, D the width.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hvna.core.params import ExtractParams
from hvna.models.pretrained.geometry import View
from hvna.models.pretrained.replies import Reply, by_source, sum_rows, to_words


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


class Blip:
    def __init__(self, network: Any, tokenizer: Any, params: ExtractParams) -> None:
        self._network, self._tokenizer, self._params = network, tokenizer, params
        self._config = network.config.text_config
        self.layers_and_heads = self._config.num_hidden_layers, self._config.num_attention_heads
        for layer in network.vision_model.encoder.layers:
            layer.self_attn = _FusedAttention(layer.self_attn)
        for layer in network.text_decoder.bert.encoder.layer:
            layer.crossattention.self.register_forward_pre_hook(_mask_padding, with_kwargs=True)

    @torch.no_grad()
    def see(self, view: View) -> Tensor:
        """[1, 1 + P, D]"""
        pixels = view.inputs["pixel_values"].to(self._network.device, self._network.dtype)
        patches: Tensor = self._network.vision_model(pixels)[0]
        return patches

    def ask(self, seen: Tensor, questions: list[str], gradient: bool) -> list[Reply]:
        words = [text.split() for text in questions]
        tokens = self._tokenizer(
            words,
            is_split_into_words=True,
            split_special_tokens=True,
            padding=True,
            truncation=True,
            max_length=self._config.max_position_embeddings,
            return_tensors="pt",
        ).to(self._network.device)
        with torch.set_grad_enabled(gradient):
            # One image broadcasts over the batch, so its keys and values are computed once.
            encoded = self._network.text_encoder(
                input_ids=tokens.input_ids,
                attention_mask=tokens.attention_mask,
                encoder_hidden_states=seen.detach().requires_grad_(gradient),
                output_attentions=True,
            )
            context = {
                "encoder_hidden_states": encoded.last_hidden_state,
                "encoder_attention_mask": tokens.attention_mask,
            }
            said = self._generate(context, len(words))
            decoded = self._network.text_decoder(said[:, :-1], **context, output_attentions=True)
            answering = (said[:, 1:] == self._config.sep_token_id).cumsum(1) == 0
            answering[:, 0] = True
            evidence = decoded.logits.gather(2, said[:, 1:, None])[answering].sum()
        maps = [*encoded.cross_attentions, *decoded.cross_attentions]
        sources, layers = by_source(maps, evidence if gradient else None), len(maps) // 2
        places = [tokens.word_ids(row) for row in range(len(words))]
        asking = torch.tensor(
            [[at is not None for at in row] for row in places], device=said.device
        )
        to_image = {name: sum_rows(one[:layers], asking) for name, one in sources.items()}
        to_tokens = {name: sum_rows(one[layers:], answering) for name, one in sources.items()}
        return [
            Reply(
                answer,
                {name: one[row, ..., 1:] for name, one in to_image.items()},  # less the class token
                {
                    name: to_words(one[row], places[row], len(words[row]))
                    for name, one in to_tokens.items()
                },
                self._config.sep_token_id not in said[row, 1:],
            )
            for row, answer in enumerate(
                self._tokenizer.batch_decode(said, skip_special_tokens=True)
            )
        ]

    def _generate(self, context: dict[str, Tensor], count: int) -> Tensor:
        start = self._network.decoder_start_token_id
        said: Tensor = self._network.text_decoder.generate(
            input_ids=torch.full((count, 1), start, device=self._network.device),
            **context,
            eos_token_id=self._config.sep_token_id,
            pad_token_id=self._config.pad_token_id,
            max_new_tokens=self._params.max_tokens,
        )
        return said
