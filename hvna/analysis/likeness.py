"""What a model's maps say without any gaze: how alike they are, and what they never cover."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.baselines import Pairs
from hvna.analysis.scoring import per_question, score_pairs
from hvna.attention import Attention
from hvna.maps.render import Floats, token_density
from hvna.maps.store import ReadRows
from hvna.metrics import MIN_IMAGES

_THIRDS = ("top", "middle", "bottom"), ("left", "centre", "right")


def alike(maps: NDArray[np.float32], pairs: Pairs) -> pd.DataFrame:
    """Each map against the maps of the other questions on its image."""
    return per_question(score_pairs(maps, maps, pairs, ("rho",)), pairs[1], len(maps))


def varies(maps: NDArray[np.float32]) -> NDArray[np.bool_]:
    """[N]: whether each map is more than flat."""
    return np.asarray(maps.max((1, 2)) > 1.001 * maps.min((1, 2)))


def find_sink(
    machine: NDArray[np.float32], human: NDArray[np.float32], images: NDArray[np.object_]
) -> dict[str, float | str]:
    """The cell where most of the model's maps peak, if there is one and people's do not."""

    def peaks(maps: NDArray[np.float32]) -> Floats:
        """For each cell, the share of maps that are highest there."""
        highest = maps.max((1, 2), keepdims=True)
        return np.asarray(((maps >= 0.999 * highest) & varies(maps)[:, None, None]).mean(0))

    ours, theirs = peaks(machine), peaks(human)
    cell = np.unravel_index(ours.argmax(), ours.shape)
    if len(set(images)) < MIN_IMAGES or ours[cell] < max(0.5, 2 * theirs[cell]):
        return {}
    place = " ".join(
        names[int(3 * (at + 0.5) / len(ours))] for names, at in zip(_THIRDS, cell, strict=True)
    )
    return {
        "place": place,
        "model": round(float(ours[cell]), 4),
        "people": round(float(theirs[cell]), 4),
    }


def unseen_gaze(attention: Sequence[Attention], human: ReadRows) -> Floats:
    """[N]: the share of each human map that lies outside a cropping model's cells."""
    shares = np.zeros(len(attention))
    for row, question in enumerate(attention):
        frame = np.hstack([question.boxes[:, :2].min(0), question.boxes[:, 2:].max(0)])
        area = np.prod(frame[2:] - frame[:2])
        if not question.is_region.any() and area < 1 - 1e-6:
            gaze = human(slice(row, row + 1))[0]
            inside = token_density(gaze, frame[None])[0] * area
            shares[row] = 1 - inside / gaze.mean(dtype=np.float64) if gaze.any() else np.nan
    return shares.clip(0)
