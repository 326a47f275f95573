"""LXMERT (Tan and Bansal 2019): words and a detector's regions attend to each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hvna.io import InputError, read_json
from hvna.models.base import (
    Answer,
    AttentionGraph,
    AttentionLayers,
    AttentionPaths,
    Capabilities,
    EncodedImage,
    InputImage,
    ModelOutput,
    Sample,
    require_finite_scores,
    spans_of,
)
from hvna.models.generative import (
    PretrainedModel,
    sum_over_queries,
    tokenise_words,
    track_gradients_from,
    unit_of,
)

_ANSWERS = "trainval_label2ans.json"  # as the authors publish it
_MOST_TOKENS = 20


class Lxmert(PretrainedModel):
    SETTINGS = ()

    @classmethod
    def capabilities_for(cls, config: Any) -> Capabilities:
        return Capabilities(
            gives={"log_probs", "masks", "gradients", "paths"},
            layers_and_heads=(config.x_layers, config.num_attention_heads),
            batch_size=16,
        )

    def _prepare(self) -> None:
        config, self._seen = self.network.config, list[Tensor]()
        self._answers = [config.id2label[number] for number in sorted(config.id2label)]
        if self._files.has(_ANSWERS):
            self._answers = read_json(self._files.file(_ANSWERS), list[str])
        if len(self._answers) != config.num_qa_labels or "LABEL_0" in self._answers:
            raise InputError(
                f"{self._files.name} does not name its {config.num_qa_labels:,} answers. Save it "
                f"in a folder, with LXMERT's {_ANSWERS} beside it."
            )
        track_gradients_from(self.network.lxmert.embeddings)
        track_gradients_from(self.network.lxmert.encoder.visn_fc)
        for layer in self.network.modules():
            if type(layer).__name__ == "LxmertAttention":  # of which the model returns only some
                layer.dropout.register_forward_hook(lambda _, __, out: self._seen.append(out))

    def encode_image(self, image: InputImage) -> EncodedImage:
        if not self.stores:
            raise InputError(
                "LXMERT reads a detector's features, so it cannot explain a single image. In a "
                "study, give it as a folder, or under a hub id with lxmert in it."
            )
        store, size = self.stores["region"], self.network.config.visual_feat_dim
        if store.size != size:
            raise InputError(
                f"LXMERT reads {size:,} values a region, and the study's features "
                f"({store.source}) have {store.size:,}. Use those that it was trained on."
            )
        store.require([image.image_id])
        regions = store.of_image(image.image_id)
        return EncodedImage(regions.boxes, regions.features, np.ones(len(regions.boxes), bool))

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        return self.forward(samples).answers

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        network, image = self.network, samples[0].image
        tokens = tokenise_words(self.processor, samples, _MOST_TOKENS).to(network.device)
        kept = slice(None) if image.mask is None else image.mask
        features, boxes = (
            torch.tensor(part[kept]).to(network.device, network.dtype).expand(len(samples), -1, -1)
            for part in (image.state, image.boxes)
        )
        self._seen.clear()
        logits = network(**tokens, visual_feats=features, visual_pos=boxes).question_answering_score
        require_finite_scores(logits, samples)
        # Each joint layer has four units: words on regions, the reverse, and each on itself.
        of_words, alone = network.config.l_layers, network.config.l_layers + network.config.r_layers
        joint = self._seen[alone:]
        # The last layer's regions do not reach the answer.
        units = [*self._seen[:-3], joint[-2]]

        def graph(tensors: Sequence[Tensor], row: int) -> AttentionGraph:
            regions, words = spans_of(boxes.shape[1], int(tokens.attention_mask[row].sum()))
            crossing, within = (
                [(words, regions), (regions, words)],
                [(words, words), (regions, regions)],
            )
            layers = [within[:1]] * of_words + [within[1:]] * (alone - of_words)
            layers += [crossing, within] * (len(joint) // 4 - 1) + [crossing[:1], within[:1]]
            each = iter(tensors)
            found = [[unit_of(next(each)[row], *spans) for spans in layer] for layer in layers]
            return AttentionGraph(found, regions, words, words[:1])

        if answers is None:
            answers = [Answer(self._answers[at], (at,)) for at in logits.argmax(1).tolist()]
        chosen = logits.float()[range(len(samples)), [one.token_ids[0] for one in answers]]
        word_of_token = [tokens.word_ids(row) for row in range(len(samples))]
        asking = torch.tensor([[at is not None for at in row] for row in word_of_token])
        first = F.one_hot(torch.zeros(len(samples), dtype=torch.long), asking.shape[1])
        return ModelOutput(
            image=AttentionLayers(joint[::4], lambda x: sum_over_queries(x, asking).unbind()),
            words=AttentionLayers(joint[2::4], lambda x: sum_over_queries(x, first).unbind()),
            word_of_token=word_of_token,
            answers=answers,
            log_probs=F.logsigmoid(chosen),
            answer_logits=chosen,
            paths=AttentionPaths(units, graph) if token_to_token else None,
        )
