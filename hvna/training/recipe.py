"""MCAN's reference optimiser, schedule and losses, and one step of training with them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hvna.core.params import Loss, TrainSettings
from hvna.device import mixed_precision
from hvna.models.batch import Batch

_DECAY = 0.2


def make_optimiser(model: nn.Module, rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), rate, betas=(0.9, 0.98), eps=1e-9, fused=True)


def learning_rate(settings: TrainSettings, questions: int, epoch: int, step: int) -> float:
    """The rate at `step`, counted from 1 over the whole run, in `epoch`, also counted from 1."""
    rate = settings.rate * _DECAY ** sum(epoch > after for after in settings.decay_after)
    stairs = settings.warmup_epochs + 1
    for stair in (1, 2, 3):
        if step <= int(questions / settings.batch_size * stairs * stair / 4):
            return rate * min(1, stair / stairs)
    return rate


def answer_loss(logits: Tensor, scores: Tensor, loss: Loss) -> Tensor:
    """Summed over questions and answers. `scores` [B, A] are the answers' soft scores."""
    if loss == "bce":
        return F.binary_cross_entropy_with_logits(logits, scores, reduction="sum")
    return F.cross_entropy(logits, F.normalize(scores, p=1, dim=1), reduction="sum")


def train_step(
    model: nn.Module, optimiser: torch.optim.Optimizer, batch: Batch, scores: Tensor, loss: Loss
) -> Tensor:
    optimiser.zero_grad()
    with mixed_precision(scores.device):
        logits = model(batch).logits
    total = answer_loss(logits, scores, loss)
    total.backward()
    optimiser.step()
    return total.detach()
