"""Training, with validation after each epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hvna.core.console import progress, say
from hvna.core.errors import InputError
from hvna.core.params import TrainSettings
from hvna.metrics.accuracy import answer_scores, soft_scores
from hvna.models.ragged import to_device
from hvna.models.trained import TrainedModel
from hvna.training.recipe import learning_rate, make_optimiser, train_step

_CHECK_EVERY = 100  # steps; reading the loss makes a GPU wait


@dataclass(frozen=True)
class Epoch:
    epoch: int
    rate: float
    loss: float  # per training question
    accuracy: float  # percent, on the evaluation split; NaN if it has no answers


def fit(
    model: TrainedModel,
    training: pd.DataFrame,
    validation: pd.DataFrame,
    settings: TrainSettings,
    seed: int,
) -> list[Epoch]:
    """Keeps the last epoch's weights: choosing the best would tune on the scored questions."""
    model.require_features(pd.concat([training, validation]))
    texts, images, answers = (
        training[name].to_numpy(object) for name in ("question", "image_id", "answers")
    )
    optimiser = make_optimiser(model.network, settings.rate)
    batch_size = min(settings.batch_size, len(training))
    steps = len(training) // batch_size  # the last, partial batch is dropped
    history = []
    for epoch in range(1, settings.epochs + 1):
        order = np.random.default_rng([seed, epoch]).permutation(len(training))
        batches = order[: steps * batch_size].reshape(steps, batch_size)
        label = f"Epoch {epoch}/{settings.epochs}"
        total = torch.zeros((), dtype=torch.float64, device=model.device)
        model.network.train()
        for step, rows in enumerate(progress(batches, label), (epoch - 1) * steps + 1):
            rate = learning_rate(settings, len(training), epoch, step)
            optimiser.param_groups[0]["lr"] = rate
            batch = model.batch(texts[rows].tolist(), images[rows].tolist())
            scores = _targets(model, answers[rows].tolist())
            total += train_step(model.network, optimiser, batch, scores, settings.loss)
            if (step % _CHECK_EVERY == 0 or step % steps == 0) and not math.isfinite(total):
                raise InputError(
                    f"the loss is not finite by step {step}. Lower train.rate in the preset."
                )
        history.append(
            Epoch(epoch, rate, float(total) / batches.size, _validate(model, validation))
        )
        say(f"{label}: loss {history[-1].loss:.3f}" + _accuracy_text(history[-1].accuracy))
    return history


def _accuracy_text(accuracy: float) -> str:
    return "" if math.isnan(accuracy) else f", validation accuracy {accuracy:.2f}%"


def _targets(model: TrainedModel, answers: Sequence[Sequence[str]]) -> Tensor:
    """[B, A] soft scores. An answer that the model cannot give is ignored."""
    answer_ids = model.vocabulary.answer_ids
    scores = np.zeros((len(answers), len(answer_ids)), np.float32)
    for row, given in enumerate(answers):
        for answer, score in soft_scores(given).items():
            if answer in answer_ids:
                scores[row, answer_ids[answer]] = score
    return to_device(scores, model.device)


def _validate(model: TrainedModel, questions: pd.DataFrame) -> float:
    answered = progress(model.answer(questions), "Validating", len(questions))
    scores = answer_scores((answer for answer, _ in answered), questions["answers"])
    return 100 * float(pd.Series(scores).mean())
