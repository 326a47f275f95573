"""The one trainer: its schedule, losses and steps, with validation. It resumes by itself."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hvna import compute
from hvna.compute import mixed_precision, options
from hvna.data.questions import answer_scores
from hvna.io import InputError, progress, replacing, say
from hvna.models.base import ModelOutput
from hvna.models.batches import generate_answers
from hvna.models.mcan import Mcan, compile_token_layers
from hvna.models.packed import Batch
from hvna.models.settings import Loss
from hvna.models.trained import TrainedModel
from hvna.resume import CheckpointFolder
from hvna.store import ZIP_DAMAGE
from hvna.torch_files import load_tensors
from hvna.training.curves import Epoch
from hvna.training.datasets import AnswerDataset, AttentionDataset, Targets
from hvna.training.graphs import GraphedStep, Step
from hvna.training.settings import TrainSettings

_DECAY = 0.2
# Steps between pauses. Only then is the loss read, which makes a GPU wait, or the state saved.
_STRETCH = 25


def learning_rate_at(settings: TrainSettings, questions: int, epoch: int, step: int) -> float:
    """At `step`, counted from 1 over the whole run, in `epoch`, also counted from 1."""
    rate = settings.rate * _DECAY ** sum(epoch > after for after in settings.decay_after)
    rate *= settings.step_decay ** (step - 1)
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


def losses(output: ModelOutput, targets: Targets, loss: Loss) -> Tensor:
    """[2], summed over the questions: the answer loss, and KL(target || model) in nats."""
    assert output.class_logits is not None
    answer = attention = output.class_logits.new_zeros(())
    if targets.answers is not None:
        answer = answer_loss(output.class_logits, targets.answers, loss)
    for ours, target in ((output.image, targets.tokens), (output.words, targets.words)):
        if ours is not None and ours.log_weights is not None and target is not None:
            attention = attention + F.kl_div(ours.log_weights, target, reduction="sum")
    return torch.stack([answer, attention])


class _Objective(nn.Module):
    """Network and losses as one module, so that DistributedDataParallel sees what is used."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self._loss = network, loss

    def forward(self, batch: Batch, targets: Targets) -> Tensor:
        with mixed_precision(batch.word_ids.device):
            output = self.network(batch)
        return losses(output, targets, self._loss)


class Trainer:
    """`partly_used` says that the losses do not reach every weight.

    An `objective` goes from a batch and its targets to two losses, in place of `losses`.
    """

    def __init__(
        self,
        network: nn.Module,
        settings: TrainSettings,
        partly_used: bool = False,
        objective: nn.Module | None = None,
    ) -> None:
        self.network, self._settings = network, settings
        self._weights = list(network.parameters())
        self.optimiser = torch.optim.Adam(
            self._weights, settings.rate, settings.betas, 1e-9, fused=True
        )
        self._objective: nn.Module = objective or _Objective(network, settings.loss)
        if options().compile:
            compile_token_layers(network)
        if compute.size() > 1:
            self._objective = DistributedDataParallel(
                self._objective, find_unused_parameters=partly_used
            )
        device = self._weights[0].device
        # SAN needs each question's length on the host, and has few kernels anyway.
        is_graphed = device.type == "cuda" and isinstance(network, Mcan) and compute.size() == 1
        self._rate = torch.zeros((), device=device) if is_graphed and options().graphs else None
        self._update: Step = self._descend if self._rate is None else GraphedStep(self._descend)

    def step(self, batch: Batch, targets: Targets, learning_rate: float, whole: int) -> Tensor:
        """One update from this process's share of `whole` questions. Returns `losses`."""
        self.optimiser.param_groups[0].update(
            lr=learning_rate if self._rate is None else self._rate.fill_(learning_rate),
            capturable=self._rate is not None,
        )
        return self._update(batch, targets, whole)

    def _descend(self, batch: Batch, targets: Targets, whole: int) -> Tensor:
        self.optimiser.zero_grad()
        parts: Tensor = self._objective(batch, targets)
        # The processes' gradients are averaged, and the batch's is their sum.
        scale = compute.size() / (whole if self._settings.reduction == "mean" else 1)
        (scale * (parts[0] + targets.attention_weight * parts[1])).backward()
        if self._settings.clip is not None:
            nn.utils.clip_grad_value_(self._weights, self._settings.clip, foreach=True)
        self.optimiser.step()
        return parts.detach()


@dataclass
class Progress:
    step: int = 0  # done so far
    # This epoch's answer loss and KL, and the questions that each is summed over.
    sums: list[float] = field(default_factory=lambda: [0.0] * 4)
    history: list[Epoch] = field(default_factory=list)


def save_state(path: Path, done: Progress, trainer: Trainer) -> None:
    state = {"network": trainer.network.state_dict(), "optimiser": trainer.optimiser.state_dict()}
    with replacing(path) as scratch, scratch.open("wb") as file:
        torch.save(state | {"progress": asdict(done)}, file)


def load_state(path: Path, trainer: Trainer) -> Progress:
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not check them
            if archive.testzip():
                raise zipfile.BadZipFile
        state = load_tensors(path)
    except (InputError, *ZIP_DAMAGE) as error:
        raise InputError(f"{path} is damaged. Delete it, and training starts again.") from error
    trainer.network.load_state_dict(state["network"])
    trainer.optimiser.load_state_dict(state["optimiser"])
    return msgspec.convert(state["progress"], Progress)


class Learner(Protocol):
    """A model as the trainer sees it. Its `network` holds the weights that learn."""

    @property
    def network(self) -> nn.Module: ...

    @property
    def device(self) -> torch.device: ...

    def require_features(self, questions: pd.DataFrame) -> None: ...

    def batch(self, questions: pd.DataFrame) -> Any: ...


@dataclass(frozen=True)
class Fit:
    """Each step takes a batch of each dataset in turn.

    The last epoch's weights are kept: choosing the best would tune on the scored questions.
    """

    model: Learner
    datasets: Sequence[AnswerDataset]
    validation: pd.DataFrame
    settings: TrainSettings
    seed: int
    epoch_questions: int
    objective: nn.Module | None = None

    def run(
        self, checkpoints: CheckpointFolder | None, name: str = "model", report_every: int = 1
    ) -> list[Epoch]:
        """`name` tells this state from the others in the `checkpoints`."""
        for questions in (*(dataset.questions for dataset in self.datasets), self.validation):
            self.model.require_features(questions)
        partly_used = isinstance(self.datasets[0], AttentionDataset)
        trainer = Trainer(self.model.network, self.settings, partly_used, self.objective)
        done = Progress()
        steps = max(1, self.epoch_questions // self.settings.batch_size)
        last = min(steps * self.settings.epochs, self.settings.max_steps or math.inf)
        if checkpoints and (path := checkpoints.folder / f"{name}.pt").exists():
            done = load_state(path, trainer)
            say(f"Resuming after step {done.step:,} of {last:,}.")
        compute.wait_for_all()  # before any of them can save
        batches = self._batches(done.step)
        batches = _one_ahead(batches) if options().prefetch else batches
        while done.step < last:
            epoch = done.step // steps + 1
            label, end = f"Epoch {epoch}/{self.settings.epochs}", int(min(epoch * steps, last))
            for start in progress(range(done.step, end, _STRETCH), label):
                self._train(trainer, batches, done, epoch, min(start + _STRETCH, end))
                if done.step == end:
                    self._end_epoch(done, epoch)
                    if epoch % report_every == 0:
                        say(f"{label}: {done.history[-1].describe()}")
                if (
                    checkpoints
                    and done.step < last
                    and compute.rank() == 0
                    and checkpoints.is_due()
                ):
                    save_state(path, done, trainer)
        return done.history

    def _batches(self, skipped: int) -> Iterator[tuple[Batch, Targets, int]]:
        """This process's share of each batch, and the whole batch's size."""
        # The first dataset's order is independent of the others, so runs with one seed pair up.
        streams = [
            dataset.batches(self.settings.batch_size, [self.seed] * (1 + place), skipped)
            for place, dataset in enumerate(self.datasets)
        ]
        while True:
            for dataset, stream in zip(self.datasets, streams, strict=True):
                if len(whole := next(stream)) < compute.size():
                    raise InputError(f"a batch of {len(whole)} is too few for compute.processes.")
                batch = self.model.batch(
                    asked := dataset.share(whole, compute.rank(), compute.size())
                )
                yield batch, dataset.targets(self.model, asked, batch, self.settings), len(whole)

    def _train(
        self,
        trainer: Trainer,
        batches: Iterator[tuple[Batch, Targets, int]],
        done: Progress,
        epoch: int,
        end: int,
    ) -> None:
        # Seeded afresh, so that dropout resumes without any stored random state.
        torch.manual_seed(
            np.random.SeedSequence([self.seed, done.step, compute.rank()]).generate_state(1)[0]
        )
        self.model.network.train()
        losses, counts = torch.zeros(2, dtype=torch.float64, device=self.model.device), np.zeros(2)
        for step in range(done.step + 1, end + 1):
            learning_rate = learning_rate_at(self.settings, self.epoch_questions, epoch, step)
            for _ in self.datasets:
                batch, targets, whole = next(batches)
                losses += trainer.step(batch, targets, learning_rate, whole)
                counts += whole * np.array(targets.given)
        sums = np.add(done.sums, [*compute.total(losses).tolist(), *counts])
        if not np.isfinite(sums).all():
            raise InputError(
                f"the loss is not finite by step {end}. Lower train.rate in the preset, or "
                "supervision.finetune_rate."
            )
        done.step, done.sums = end, sums.tolist()

    def _end_epoch(self, done: Progress, epoch: int) -> None:
        asked = self.validation[compute.rank() :: compute.size()]
        # A pretrained model is too slow to validate after each epoch.
        found = (
            generate_answers(self.model, asked, {}) if isinstance(self.model, TrainedModel) else ()
        )
        answers = progress(found, "Validating", len(asked))
        scores = answer_scores((answer.text for answer in answers), asked["answers"])
        graded = torch.tensor(
            [np.nansum(scores), np.isfinite(scores).sum()], device=self.model.device
        )
        right, count = compute.total(graded).tolist()
        loss, kl, accuracy = (
            part / whole if whole else math.nan
            for part, whole in (done.sums[::2], done.sums[1::2], (100 * right, count))
        )
        learning_rate = learning_rate_at(self.settings, self.epoch_questions, epoch, done.step)
        done.history.append(Epoch(epoch, learning_rate, loss, accuracy, kl, done.step))
        done.sums = Progress().sums


def _one_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """An endless stream, whose next item is made on another thread while this one is used.

    A DataLoader's workers are processes, which could not run a predictor of priors on the GPU.
    """
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items)
        while True:
            ready, coming = coming.result(), pool.submit(next, items)
            yield ready
