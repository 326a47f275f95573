"""Decoder-only models: the answer's tokens attend to the image's tokens and the question's.

Dimensions: B questions on one image, P tokens of the shared prefix, S of the question, A of the
answer. Questions are padded on the left, between the prefix and themselves.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import RepetitionPenaltyLogitsProcessor

from hvna.core.errors import InputError
from hvna.core.params import ExtractParams
from hvna.models.pretrained import shared_prefix
from hvna.models.pretrained.geometry import View
from hvna.models.pretrained.prompts import Prompter
from hvna.models.pretrained.replies import Reply, by_source, sum_rows, to_words
from hvna.models.pretrained.shared_prefix import Context


@dataclass(frozen=True)
class Seen:
    text: str
    ids: Tensor  # [P]
    memory: shared_prefix.Memory
    next_position: int


class Decoder:
    def __init__(self, network: Any, tokenizer: Any, template: str, params: ExtractParams) -> None:
        self._network, self._decoder, self._params = network, network.get_decoder(), params
        self._decoder.config._attn_implementation = shared_prefix.NAME
        self._prompter = Prompter(
            tokenizer, template, network.config.image_token_id, params.instruction
        )
        config, generation = self._decoder.config, network.generation_config
        self.layers_and_heads = config.num_hidden_layers, config.num_attention_heads
        # A fine-tuned model often ends on its tokenizer's token, which its config was never told.
        named = (generation.eos_token_id, tokenizer.eos_token_id)
        ends = [end for ids in named if ids is not None for end in np.ravel(ids).tolist()]
        self._ends = torch.tensor(ends, device=network.device)
        self._penalty = RepetitionPenaltyLogitsProcessor(float(generation.repetition_penalty or 1))

    @torch.no_grad()
    def see(self, view: View) -> Seen:
        model, device = self._network.model, self._network.device
        inputs = {name: value.to(device) for name, value in view.inputs.items()}
        inputs["pixel_values"] = inputs["pixel_values"].to(self._network.dtype)
        features = torch.cat(
            list(model.get_image_features(**inputs, return_dict=True).pooler_output)
        )
        if len(features) != len(view.boxes):
            raise InputError(
                f"the model makes {len(features):,} tokens of an image, where its family makes "
                f"{len(view.boxes):,}, so hvna cannot place them. Use one of docs/pretrained.md."
            )
        ids = torch.tensor([self._prompter.prompt(view.text, "?").prefix], device=device)
        is_image = ids == self._prompter.image_id
        embedded = self._decoder.get_input_embeddings()(ids)
        embedded[is_image] = features.to(embedded.dtype)
        positions = torch.arange(ids.shape[1], device=device)[None]
        if hasattr(model, "get_rope_index"):  # an image token's position is its row and column
            positions, _ = model.get_rope_index(ids, is_image.int(), inputs["image_grid_thw"])
        context = Context()
        self._decoder(
            inputs_embeds=embedded, position_ids=positions, use_cache=False, context=context
        )
        return Seen(view.text, ids[0], context.prefix, int(positions.max()) + 1)

    def ask(self, seen: Seen, questions: list[str], gradient: bool) -> list[Reply]:
        prompts = [self._prompter.prompt(seen.text, question) for question in questions]
        suffixes = [torch.tensor(prompt.suffix, device=seen.ids.device) for prompt in prompts]
        ids = pad_sequence(suffixes, batch_first=True, padding_value=-1, padding_side="left")
        asked = Context(seen.memory, ids[:, :0] >= 0)
        with torch.no_grad():
            self._feed(seen, asked, ids[:, :-1])
            said = self._generate(seen, replace(asked, suffix=dict(asked.suffix)), ids)  # [B, A]
        ended = torch.isin(said, self._ends).cumsum(1) > 0
        answering = ~ended
        answering[:, 0] = True

        # The answer's rows again, now all at once, so that they can be kept and differentiated.
        asked.record = []
        with torch.set_grad_enabled(gradient):
            states = self._feed(seen, asked, torch.cat([ids[:, -1:], said[:, :-1]], 1))
            unembedded = self._network.lm_head.weight[said[answering]]
            evidence = (states[answering] * unembedded).sum() if gradient else None
        sums = {
            name: sum_rows(one, answering)
            for name, one in by_source(asked.record, evidence).items()
        }
        image = (seen.ids == self._prompter.image_id).nonzero()[:, 0].cpu()
        replies = []
        for row, prompt in enumerate(prompts):
            start, words = (
                len(seen.ids) + ids.shape[1] - len(prompt.suffix),
                len(questions[row].split()),
            )
            text = self._prompter.tokenizer.decode(said[row, ~ended[row]], skip_special_tokens=True)
            replies.append(
                Reply(
                    text.strip().removesuffix(".").lower(),  # as the data sets write answers
                    {name: one[row, ..., image] for name, one in sums.items()},
                    {
                        name: to_words(one[row, ..., start:], prompt.words, words)
                        for name, one in sums.items()
                    },
                    not ended[row].any(),
                )
            )
        return replies

    def _feed(self, seen: Seen, context: Context, ids: Tensor) -> Tensor:
        """The last layer's states for more `ids` [B, n], of which padding is negative."""
        assert context.real is not None
        context.real = torch.cat([context.real, ids >= 0], 1)
        positions = seen.next_position - 1 + context.real.cumsum(1)[:, -ids.shape[1] :]
        embedded = self._decoder.get_input_embeddings()(ids.clamp(min=0))
        states: Tensor = self._decoder(
            inputs_embeds=embedded.requires_grad_(torch.is_grad_enabled()),
            position_ids=positions,
            use_cache=False,
            context=context,
        ).last_hidden_state
        return states

    def _generate(self, seen: Seen, context: Context, ids: Tensor) -> Tensor:
        """Greedily, until every answer has ended."""
        # Padding counts as a token that the prompt has anyway, so that it is not penalised.
        so_far = torch.cat([seen.ids.expand(len(ids), -1), ids.where(ids >= 0, seen.ids[0])], 1)
        start = so_far.shape[1]
        for _ in range(self._params.max_tokens):
            logits = self._network.lm_head(self._feed(seen, context, so_far[:, -1:])[:, 0]).float()
            so_far = torch.cat([so_far, self._penalty(so_far, logits).argmax(1, keepdim=True)], 1)
            if torch.isin(so_far[:, start:], self._ends).any(1).all():
                break
        return so_far[:, start:]
