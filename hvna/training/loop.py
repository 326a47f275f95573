"""The one training loop, with validation after each epoch. It resumes by itself."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
import torch

from hvna import distributed
from hvna.core.console import progress, say
from hvna.core.errors import InputError
from hvna.core.preset import TrainSettings
from hvna.core.resume import Journal
from hvna.device import options
from hvna.metrics.accuracy import answer_scores
from hvna.models.batch import Batch
from hvna.models.trained import TrainedModel
from hvna.training.courses import AttentionCourse, Course
from hvna.training.curves import Epoch
from hvna.training.recipe import Targets, Trainer, learning_rate
from hvna.training.state import Progress, load_state, save_state

T = TypeVar("T")

# Steps between pauses. Only then is the loss read, which makes a GPU wait, or the state saved.
_STRETCH = 25


@dataclass(frozen=True)
class Fit:
    """Each step takes a batch of each course in turn.

    The last epoch's weights are kept: choosing the best would tune on the scored questions.
    """

    model: TrainedModel
    courses: Sequence[Course]
    validation: pd.DataFrame
    settings: TrainSettings
    seed: int
    epoch_questions: int

    def run(
        self, journal: Journal | None, name: str = "model", report_every: int = 1
    ) -> list[Epoch]:
        """`name` tells this state from the others in the `journal`."""
        for questions in (*(course.questions for course in self.courses), self.validation):
            self.model.require_features(questions)
        partly_used = isinstance(self.courses[0], AttentionCourse)
        trainer, done = Trainer(self.model.network, self.settings, partly_used), Progress()
        steps = max(1, self.epoch_questions // self.settings.batch_size)
        last = min(steps * self.settings.epochs, self.settings.max_steps or math.inf)
        if journal and (path := journal.folder / f"{name}.npz").exists():
            done = load_state(path, self.model.network, trainer.optimiser)
            say(f"Resuming after step {done.step:,} of {last:,}.")
        distributed.wait_for_all()  # before any of them can save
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
                if journal and done.step < last and distributed.rank() == 0 and journal.is_due():
                    save_state(path, done, self.model.network, trainer.optimiser)
        return done.history

    def _batches(self, skipped: int) -> Iterator[tuple[Batch, Targets, int]]:
        """This process's share of each batch, and the whole batch's size."""
        # The first course's order does not depend on the others, so arms with one seed pair up.
        streams = [
            course.batches(self.settings.batch_size, [self.seed] * (1 + place), skipped)
            for place, course in enumerate(self.courses)
        ]
        while True:
            for course, stream in zip(self.courses, streams, strict=True):
                if len(whole := next(stream)) < distributed.size():
                    raise InputError(f"a batch of {len(whole)} is too few for compute.processes.")
                batch = self.model.batch(asked := whole[distributed.rank() :: distributed.size()])
                yield batch, course.targets(self.model, asked, batch, self.settings), len(whole)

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
            np.random.SeedSequence([self.seed, done.step, distributed.rank()]).generate_state(1)[0]
        )
        self.model.network.train()
        losses, counts = torch.zeros(2, dtype=torch.float64, device=self.model.device), np.zeros(2)
        for step in range(done.step + 1, end + 1):
            rate = learning_rate(self.settings, self.epoch_questions, epoch, step)
            for _ in self.courses:
                batch, targets, whole = next(batches)
                losses += trainer.step(batch, targets, rate, whole)
                counts += whole * np.array(
                    [targets.answers is not None, targets.tokens is not None]
                )
        sums = np.add(done.sums, [*distributed.total(losses).tolist(), *counts])
        if not np.isfinite(sums).all():
            raise InputError(
                f"the loss is not finite by step {end}. Lower train.rate in the preset."
            )
        done.step, done.sums = end, sums.tolist()

    def _end_epoch(self, done: Progress, epoch: int) -> None:
        asked = self.validation[distributed.rank() :: distributed.size()]
        scores = answer_scores(
            progress(self.model.predict(asked), "Validating", len(asked)), asked["answers"]
        )
        graded = torch.tensor(
            [np.nansum(scores), np.isfinite(scores).sum()], device=self.model.device
        )
        right, count = distributed.total(graded).tolist()
        loss, kl, accuracy = (
            part / whole if whole else math.nan
            for part, whole in (done.sums[::2], done.sums[1::2], (100 * right, count))
        )
        rate = learning_rate(self.settings, self.epoch_questions, epoch, done.step)
        done.history.append(Epoch(epoch, rate, loss, accuracy, kl, done.step))
        done.sums = Progress().sums


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """An endless stream, whose next item is made on another thread while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items)
        while True:
            ready, coming = coming.result(), pool.submit(next, items)
            yield ready
