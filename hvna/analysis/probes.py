"""Optional analyses that run the model again: the sweep, and faithfulness."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from hvna.analysis.choosing import Halves
from hvna.analysis.gaze_grid import GazeGrid
from hvna.analysis.settings import ProbeSettings
from hvna.attention import Attention
from hvna.io import InputError, progress
from hvna.maps.render import remap, token_density
from hvna.maps.settings import RemapSettings
from hvna.maps.store import MapArray
from hvna.methods.catalogue import METHODS, methods_with_layers, require
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.models.base import Capabilities, ModelOutput, Sample, VQAModel
from hvna.models.batches import ImageSources, blocks, encode, in_batches

_MOST_HEADS_SWEPT = 100
_REMOVALS = ("model", "people", "random")


def sweep_heads(
    model: VQAModel,
    questions: pd.DataFrame,
    images: ImageSources,
    attention: Sequence[Attention],
    gaze: GazeGrid,
    extraction: ExtractSettings,
    rendering: RemapSettings,
) -> pd.DataFrame:
    """Each question's information gain, in columns such as `self, layer 1, head 1`."""
    candidates = _candidates(model.capabilities, extraction)
    weights = {}  # by question: [candidates, T]
    found = read_attention_of(model, questions, images, candidates)
    for _, each in progress(found, "Sweeping", len(questions)):
        weights[each[0].question_id] = np.stack([one.weights for one in each])

    halves, gains = Halves(gaze, questions["image_id"].to_numpy()), {}
    for number, settings in enumerate(progress(candidates, "Calibrating")):
        rows = [replace(row, weights=weights[row.question_id][number]) for row in attention]
        name = f"{settings.source}, layer {settings.layer}, head {settings.head}"
        gains[name] = halves.gains(remap(rows, rendering))
    return pd.DataFrame(gains)


def _candidates(model: Capabilities, extraction: ExtractSettings) -> list[ExtractSettings]:
    """Every layer and head of every method. Hundreds of heads are averaged within their layers."""
    candidates = []
    for method in methods_with_layers(model):
        layer_count, head_count = METHODS[method].layers_and_heads(model)
        layers: list[int | str] = list(range(1, layer_count + 1))
        heads: list[int | str] = list(range(1, head_count + 1))
        if model.default_layer == "mean":
            layers.insert(0, "mean")
        if layer_count * head_count > _MOST_HEADS_SWEPT:
            heads = ["mean"]
        for layer, head in product(layers, heads):
            choice = {"source": method, "layer": layer, "head": head}
            candidates.append(extraction.model_copy(update=choice))
    return candidates


def refuse_unserved(model: Capabilities, probe: ProbeSettings) -> None:
    if probe.faithfulness:
        require(model, ("log_probs", "masks"), "probe.faithfulness", "Turn it off.")
    if probe.sweep and not methods_with_layers(model):
        raise InputError("probe.sweep needs a model with several layers or heads. Turn it off.")


def removal_drops(
    model: VQAModel,
    questions: pd.DataFrame,
    images: ImageSources,
    attention: Sequence[Attention],
    human: MapArray,
    share: float,
) -> pd.DataFrame:
    """How far the answer's probability falls without the tokens that the `model` attends to most,
    those that `people` look at most, and as many at `random`."""
    rng = np.random.default_rng(0)
    masks = {
        row.question_id: _masks(row, gaze, share, rng)
        for row, gaze in zip(attention, human, strict=True)
    }
    drops: dict[str, NDArray[np.float64]] = {}
    for block in progress(blocks(model, questions), "Removing tokens"):
        for batch in in_batches(encode(model, block, images), model.capabilities.batch_size):
            with torch.no_grad():
                drops |= _drops(model, batch, masks)
    table = pd.DataFrame([drops[row.question_id] for row in attention], columns=_REMOVALS)
    # A question with one token loses none, and one with no gaze or attention has nothing to rank.
    usable = [
        len(row.weights) > 1 and row.weights.any() and gaze.any()
        for row, gaze in zip(attention, human, strict=True)
    ]
    return table.where(pd.Series(usable), axis=0)


def _masks(
    attention: Attention, gaze: NDArray[np.float32], share: float, rng: np.random.Generator
) -> list[NDArray[np.bool_]]:
    """The tokens that each of `_REMOVALS` keeps."""
    count = len(attention.weights)
    removed = min(max(1, round(share * count)), count - 1)
    rankings = np.array([attention.weights, token_density(gaze, attention.boxes), np.zeros(count)])
    masks = []
    for ranking in rankings:
        ascending = np.lexsort((rng.random(count), ranking))  # ties fall at random
        masks.append(np.argsort(ascending) < count - removed)
    return masks


def _drops(
    model: VQAModel, batch: Sequence[Sample], masks: Mapping[str, Sequence[NDArray[np.bool_]]]
) -> dict[str, NDArray[np.float64]]:
    """By question, the fall under each of `_REMOVALS`."""
    whole = model.forward(batch)
    # An image with a mask of its own is another image.
    size = len(batch) if model.capabilities.mixes_images else 1
    after = []
    for removal in range(len(_REMOVALS)):
        masked = [
            replace(sample, image=replace(sample.image, mask=masks[sample.question_id][removal]))
            for sample in batch
        ]
        parts = [
            model.forward(masked[start : start + size], whole.answers[start : start + size])
            for start in range(0, len(batch), size)
        ]
        after.append(np.concatenate(list(map(_probabilities, parts))))
    falls = _probabilities(whole)[:, None] - np.transpose(after)  # [B, removals]
    return {sample.question_id: fall for sample, fall in zip(batch, falls, strict=True)}


def _probabilities(output: ModelOutput) -> NDArray[np.float64]:
    assert output.log_probs is not None
    return output.log_probs.cpu().double().exp().numpy()
