"""Supervising a pretrained model: its weights stay frozen, and a LoRA adapter learns.

Dimensions: B questions, T an image's tokens, S a side of a target map.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from hvna.data.questions import majority, shuffled_by_name
from hvna.io import InputError, estimating, progress, say
from hvna.maps.render import pooled_on
from hvna.models.base import Answer
from hvna.models.batches import blocks, encode, generate_answers
from hvna.models.generative import PretrainedModel
from hvna.models.loading import require_inputs
from hvna.resume import CheckpointFolder
from hvna.training.curves import Epoch
from hvna.training.datasets import AnswerDataset, Targets
from hvna.training.settings import ADAPTER_RATE, SupervisionSettings, TrainSettings
from hvna.training.supervision import Supervision
from hvna.training.trainer import Fit

_CHARTGAZE_LAYERS = 10
_PAIR_WEIGHT = 3
_LAST_RATE = 0.1  # of the first


def _logs(attention: Tensor) -> Tensor:
    return (attention / attention.sum(1, keepdim=True) + 1e-12).log()


def kl_loss(attention: Tensor, human: Tensor) -> Tensor:
    """KL(human || model) in nats. Both are [B, T] on one image, and `human`'s rows sum to 1."""
    return F.kl_div(_logs(attention), human, reduction="sum")


def paired_loss(attention: Tensor, human: Tensor) -> Tensor:
    """KL, and a logistic loss on telling which of two questions each human map belongs to.

    By KL alone a model learns little but where people look on such images.
    """
    fits = human @ _logs(attention).T  # [B, B]: each human map under each question's attention
    gains = fits.diagonal()[:, None] - fits
    first, second = torch.triu_indices(len(fits), len(fits), 1)
    of_pairs = F.softplus(-2 * (gains + gains.T)[first, second]).sum() / max(1, len(fits) - 1)
    return kl_loss(attention, human) + _PAIR_WEIGHT * of_pairs


def chartgaze_loss(attention: Tensor, human: Tensor) -> Tensor:
    """Salamatian et al. (2025): the squared error counts most where people looked most."""
    ours, theirs = (one / one.amax(1, keepdim=True) for one in (attention, human))
    return ((theirs - ours) ** 2 / (1.1 - theirs)).sum()


_LOSSES = {"paired": paired_loss, "kl": kl_loss, "chartgaze": chartgaze_loss}


class AdapterObjective(nn.Module):
    """Its only parameters are the adapter's, so only those are stepped, shared and saved."""

    def __init__(
        self, model: PretrainedModel, images: Mapping[str, Path], settings: SupervisionSettings
    ) -> None:
        super().__init__()
        self.adapter = nn.ParameterList(
            one for one in model.network.parameters() if one.requires_grad
        )
        self._model, self._images, self._loss = model, images, _LOSSES[settings.loss]
        usual = _CHARTGAZE_LAYERS if settings.loss == "chartgaze" else None
        self._layers = usual if settings.layers == "auto" else settings.layers

    def forward(self, asked: pd.DataFrame, targets: Targets) -> Tensor:
        """[2], summed over the questions: the answers' loss in nats, and the attention's."""
        assert targets.written is not None
        assert targets.maps is not None
        # Every process must give gradients, even one that gets no image of a batch.
        parts = torch.zeros(2) + 0 * torch.stack([one.sum() for one in self.adapter]).sum().cpu()
        for block in blocks(self._model, asked.reset_index(drop=True)):
            samples = encode(self._model, block, self._images)
            output = self._model.forward(samples, [targets.written[row] for row in block.index])
            assert output.log_probs is not None
            layers = torch.stack(list(output.image.pool(output.image.layers)))  # [B, L, H, T]
            boxes = samples[0].image.boxes
            human = torch.tensor(
                np.stack([pooled_on(targets.maps[at], boxes) for at in block.index])
            )
            is_seen = human.any(1)  # a crop may leave none of the gaze
            attention = self._loss(layers[is_seen, : self._layers].mean((1, 2)), human[is_seen])
            parts = parts + torch.stack([-output.log_probs.sum().cpu(), attention])
        return parts.to(self._model.network.device)


@dataclass(frozen=True)
class _Learner:
    """What the trainer needs of a model."""

    network: nn.Module
    device: torch.device

    def require_features(self, questions: pd.DataFrame) -> None:
        """`train_adapter` has checked its images."""

    def batch(self, questions: pd.DataFrame) -> pd.DataFrame:
        return questions


@dataclass(frozen=True)
class _ByImage(AnswerDataset):
    """An image's questions stay together, since most of the work is on the image."""

    answers: Mapping[str, Answer]
    weight: float

    def order(self, seed: Sequence[int]) -> NDArray[np.intp]:
        images = self.questions["image_id"]
        places = pd.Index(shuffled_by_name(images, f"{list(seed)} ")).get_indexer(pd.Index(images))
        return np.argsort(places, kind="stable")

    def share(self, whole: pd.DataFrame, rank: int, size: int) -> pd.DataFrame:
        return whole[pd.factorize(whole["image_id"])[0] % size == rank]

    def targets(
        self, model: Any, asked: pd.DataFrame, batch: Any, settings: TrainSettings
    ) -> Targets:
        side = math.isqrt(len(self.questions["tokens"].iloc[0]))
        return Targets(
            written=[self.answers[name] for name in asked["question_id"]],
            maps=np.array(asked["tokens"].tolist(), np.float32).reshape(-1, side, side),
            attention_weight=self.weight,
        )


def _answers_to_keep(
    model: PretrainedModel, questions: pd.DataFrame, images: Mapping[str, Path]
) -> Iterator[tuple[str, Answer]]:
    """The study's or, where it has none, the model's own from before it learns."""
    has_answer = questions["answers"].map(len) > 0
    for name, given in questions.loc[has_answer, ["question_id", "answers"]].to_numpy():
        yield name, model.answer_of(majority(given))
    if len(lacking := questions[~has_answer]):
        say(f"{len(lacking):,} supervised questions have no answer, so the model keeps its own.")
    for block in progress(estimating(blocks(model, lacking), "Answering"), "Answering"):
        yield from zip(block["question_id"], generate_answers(model, block, images), strict=True)


def train_adapter(
    model: PretrainedModel,
    images: Mapping[str, Path],
    supervision: Supervision,
    seed: int,
    max_steps: int | None = None,
    checkpoints: CheckpointFolder | None = None,
) -> tuple[Any, list[Epoch]]:
    """Returns peft's model, which shares its layers with `model`."""
    given, questions = supervision.settings, supervision.targets
    depth = model.capabilities.layers_and_heads[0]
    if given.layers != "auto" and given.layers > depth:
        raise InputError(f"supervision.layers: the model has {depth}. Use 1 to {depth}.")
    torch.manual_seed(seed)
    adapted = model.add_adapter(given.lora_rank)  # which changes nothing until it has learnt
    require_inputs(model, questions, images)
    dataset = _ByImage(
        questions, dict(_answers_to_keep(model, questions, images)), given.attention_weight
    )
    steps = max(1, len(questions) // given.lora_batch_size) * given.epochs
    settings = TrainSettings(
        loss="cross_entropy",
        epochs=given.epochs,
        batch_size=given.lora_batch_size,
        rate=ADAPTER_RATE * given.finetune_rate,
        warmup_epochs=0,
        decay_after=(),
        step_decay=_LAST_RATE ** (1 / min(steps, max_steps or steps)),
        max_words=1,
        reduction="mean",
        max_steps=max_steps,
    )
    say(f"Training an adapter with {len(questions):,} {given.target} maps.")
    objective = AdapterObjective(model, images, given)
    learner = _Learner(objective.adapter, model.network.device)
    fit = Fit(learner, [dataset], questions[:0], settings, seed, len(questions), objective)
    return adapted, fit.run(checkpoints)
