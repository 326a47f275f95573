"""MCAN-small on VQAv2-shaped batches of 64."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from benchmarks.baselines import PaddedMcan
from benchmarks.shapes import ANSWERS, MAX_REGIONS, MAX_WORDS, WORDS, vqa_lengths
from benchmarks.timing import race
from hvna.compute import configure, cpu_lacks_bfloat16, mixed_precision, options
from hvna.config import ComputeSettings
from hvna.data.features.store import ImageFeatures, Tokens, open_stores, write_shards
from hvna.matmul import linear, onednn_is_faster
from hvna.models.mcan import SIZES, Mcan, McanConfig
from hvna.models.packed import Batch
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary
from hvna.training.datasets import AnswerDataset, Targets
from hvna.training.settings import TrainSettings
from hvna.training.trainer import Fit, Trainer

BATCH, WIDTH, CPU = 64, 2048, torch.device("cpu")
RECIPE = TrainSettings(
    loss="bce", epochs=1, rate=1e-4, warmup_epochs=0, decay_after=(), max_words=MAX_WORDS
)


def small_mcan() -> Mcan:
    return Mcan(
        McanConfig(
            size=SIZES["small"], words=WORDS, answers=ANSWERS, feature_sizes={"region": WIDTH}
        )
    )


class Workload:
    """One batch, padded as the baseline takes it and packed as we do."""

    def __init__(self, seed: int, device: torch.device) -> None:
        torch.manual_seed(seed)
        region_counts, word_counts = vqa_lengths(np.random.default_rng(seed), BATCH)
        is_region = torch.from_numpy(np.arange(MAX_REGIONS) < region_counts[:, None])
        is_word = torch.from_numpy(np.arange(MAX_WORDS) < word_counts[:, None])
        regions = torch.rand(BATCH, MAX_REGIONS, WIDTH) * is_region[..., None]
        words = torch.randint(3, WORDS, (BATCH, MAX_WORDS)) * is_word
        self.padded = regions.to(device), words.to(device)
        self.scores = (torch.rand(BATCH, ANSWERS) < 0.001).float().to(device)
        self._words = [row[:count].tolist() for row, count in zip(words, word_counts, strict=True)]
        boxes = np.zeros((region_counts.sum(), 4))
        self._tokens = Tokens(regions[is_region].numpy(), boxes, region_counts)

    def batch(self) -> Batch:  # laying out the batch is part of our time
        return Batch(self._words, {"region": self._tokens}, self.scores.device)


def measure(
    seed: int, runs: int, device: torch.device = CPU, steps: int = 1
) -> dict[str, list[float]]:
    """Against the baseline. A run is `steps` batches, after which the device is waited for."""
    work, padded, model = Workload(seed, device), PaddedMcan().to(device), small_mcan().to(device)
    padded_optimiser, trainer = torch.optim.Adam(padded.parameters(), 1e-4), Trainer(model, RECIPE)

    def padded_step() -> None:
        padded_optimiser.zero_grad()
        logits = padded(*work.padded)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, work.scores, reduction="sum"
        )
        loss.backward()
        padded_optimiser.step()

    def answer() -> None:
        with mixed_precision(device):
            model(work.batch())

    def rates(
        task: str, baseline: Callable[[], object], ours: Callable[[], object]
    ) -> dict[str, list[float]]:
        def repeated(step: Callable[[], object]) -> None:
            for _ in range(steps):
                step()
            work.scores[0, 0].item()

        sides = {"stock": baseline, "ours": ours}
        if device == CPU and onednn_is_faster():
            sides["rerouted"] = _on_our_route()(baseline)
        if device == CPU and not cpu_lacks_bfloat16():
            sides["bf16"] = _in_bfloat16()(ours)
        timed = race([partial(repeated, side) for side in sides.values()], BATCH * steps, runs)
        found = dict(zip(sides, timed, strict=True))
        rows = {task: ("stock", "ours"), f"{task}_bf16": ("stock", "bf16")}
        rows[f"{task}_same_route"] = ("rerouted", "ours")
        return {
            name: [found[side] for side in pair]
            for name, pair in rows.items()
            if set(pair) <= found.keys()
        }

    def step() -> None:
        trainer.step(work.batch(), Targets(work.scores), 1e-4, BATCH)

    train = rates("train", padded_step, step)
    padded.eval()
    model.eval()
    with torch.inference_mode():
        return train | rates("answer", lambda: padded(*work.padded), answer)


@contextmanager
def _in_bfloat16() -> Iterator[None]:
    before = options()
    configure(ComputeSettings(bf16=True))
    yield
    configure(before)


@contextmanager
def _on_our_route() -> Iterator[None]:
    """Stock layers take the matrix product that hvna takes on this CPU."""
    torch.backends.mha.set_fastpath_enabled(False)  # which has its products built in
    with patch("torch.nn.functional.linear", linear):
        yield
    torch.backends.mha.set_fastpath_enabled(True)


def measure_shards(seed: int, runs: int, steps: int = 3) -> dict[str, list[float]]:
    """The whole loop on shards from disk, against bare steps on the same batches in memory."""
    rng, count = np.random.default_rng(seed), BATCH * steps
    names = [str(number) for number in range(max(WORDS, ANSWERS))]
    regions, words = vqa_lengths(rng, count)
    texts = [" ".join(rng.choice(names, length)) for length in words]
    answers = rng.choice(names[:ANSWERS], (count, 10)).tolist()
    questions = pd.DataFrame({"image_id": names[:count], "question": texts, "answers": answers})
    with tempfile.TemporaryDirectory() as scratch:
        images = (
            ImageFeatures(name, "", rng.random((rows, WIDTH)), np.zeros((rows, 4)))
            for name, rows in zip(names, regions, strict=False)
        )
        write_shards(Path(scratch, "region"), images, "generated")
        vocabulary, dataset = (
            Vocabulary(names, names[:ANSWERS], MAX_WORDS),
            AnswerDataset(questions),
        )
        model = TrainedModel(small_mcan(), vocabulary, open_stores(Path(scratch), ["region"]))
        stream = dataset.batches(BATCH, [seed], 0)
        asked = [next(stream) for _ in range(steps)]
        ready = [
            (batch := model.batch(one), dataset.targets(model, one, batch, RECIPE)) for one in asked
        ]

        def from_memory() -> None:
            trainer = Trainer(model.network.train(), RECIPE)
            for batch, targets in ready:
                trainer.step(batch, targets, 1e-4, BATCH)

        fit = Fit(model, [dataset], questions[:0], RECIPE, seed, count)
        return {"shards": race([from_memory, lambda: fit.run(None, report_every=2)], count, runs)}
