"""The methods that need to know where in the image each token is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import label
from scipy.special import entr
from torch import Tensor

from hvna.maps.render import token_shapes
from hvna.methods.settings import ExtractSettings
from hvna.methods.weights import TokenWeights, normalised
from hvna.models.base import Boxes, ModelOutput, Sample, VQAModel

_HEADS = 5
_SINK = 3  # times the usual token's attention, in most heads
_CELLS = 24  # a side of the maps whose entropy is measured


def boxes_of(sample: Sample, output: ModelOutput, row: int) -> Boxes:
    return sample.image.boxes if output.boxes is None else output.boxes[row]


def localising_heads(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """After Kang et al. (2025): the few heads that attend much to the image, and in few places."""
    weights: TokenWeights = []
    for row, layers in enumerate(output.image.pooled):
        heads = layers.flatten(0, 1).float().cpu()  # [K, T]
        amounts, heads = heads.sum(1), normalised(heads)
        if len(heads) > _HEADS:  # among fewer, a sink cannot be told from what they agree on
            usual = heads.median(0).values
            heads = normalised(heads * (usual <= _SINK * usual.median()))
        heads = heads[amounts >= (1 - 1e-4) * amounts.median()]
        shapes = token_shapes(boxes_of(samples[row], output, row), _CELLS)
        maps = np.tensordot(heads.numpy(), shapes, 1)
        # Many heads have one blob and so no entropy. Of those, the ones with most in it come first.
        peaks = (maps - 2 * maps.mean((1, 2), keepdims=True)).clip(0)
        best = np.lexsort((-peaks.sum((1, 2)), list(map(spatial_entropy, peaks))))[:_HEADS]
        words = output.words.pooled[row].mean((0, 1)) if output.words else None
        weights.append((heads[best].mean(0), words))
    return weights


def spatial_entropy(peaks: NDArray[np.floating]) -> float:
    """Of the shares of a map [S, S] that lie in each of its connected parts."""
    parts = np.zeros(peaks.shape, np.int32)
    if not label(peaks > 0, np.ones((3, 3)), parts):
        return np.inf
    return float(entr(np.bincount(parts.ravel(), peaks.ravel())[1:] / peaks.sum()).sum().round(5))


@torch.no_grad()
def occlusion(
    model: VQAModel, samples: Sequence[Sample], output: ModelOutput, settings: ExtractSettings
) -> TokenWeights:
    """How far the answer's log-probability falls without the tokens in each window of a grid."""
    assert output.log_probs is not None
    weights: dict[int, Tensor] = {}
    for image in dict.fromkeys(sample.image for sample in samples):
        rows = [row for row, sample in enumerate(samples) if sample.image is image]
        boxes, side = image.boxes, settings.windows
        places = ((boxes[:, :2] + boxes[:, 2:]) / 2 * side).astype(int).clip(0, side - 1)
        windows, areas = places @ [1, side], (boxes[:, 2:] - boxes[:, :2]).prod(1) + 1e-12
        falls = torch.zeros(len(rows), len(boxes))
        for window in np.unique(windows):
            if (hidden := windows == window).all():
                continue
            masked = replace(image, mask=~hidden)
            asked = [replace(samples[row], image=masked) for row in rows]
            after = model.forward(asked, [output.answers[row] for row in rows]).log_probs
            assert after is not None
            shares = torch.from_numpy(hidden * areas / areas[hidden].sum())
            falls += (output.log_probs[rows] - after).cpu().relu()[:, None] * shares
        weights |= zip(rows, falls, strict=True)
    return [(weights[row], None) for row in range(len(samples))]
