"""Whether gaze is upside down, told from where each image has detail."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr

from hvna.core.errors import InputError
from hvna.gaze.frames import IF_RIGHT
from hvna.maps.resize import resize
from hvna.metrics.edges import edge_maps

_CELLS = 14
_FEWEST_IMAGES, _MOST_IMAGES = 6, 100
_CHANCE = 1e-3


def chance_if_upright(gaze: NDArray[np.float32], edges: NDArray[np.float32]) -> float:
    """How likely upright gaze is to fit its images' edges this much better when turned over.

    Both are [images, S, S]. What all images share is removed first: a sky at the top says nothing.
    """
    gaze, edges = (np.sqrt(one / one.sum((1, 2), keepdims=True)) for one in (gaze, edges))
    gaze, edges = gaze - gaze.mean(0), edges - edges.mean(0)
    as_given, turned = ((one * edges).sum((1, 2)) for one in (gaze, gaze[:, ::-1]))
    leads = np.array([turned - as_given, turned])
    errors = leads.std(1, ddof=1) / np.sqrt(len(gaze)) + 1e-9
    return float(stdtr(len(gaze) - 1, -leads.mean(1) / errors).max())


def refuse_upside_down(
    where: Path, maps: NDArray[np.float32], image_ids: "pd.Series[str]", files: Mapping[str, Path]
) -> None:
    by_image = image_ids.reset_index(drop=True).groupby(image_ids.to_numpy()).indices
    names = [name for name in map(str, by_image) if name in files][:_MOST_IMAGES]
    if len(names) < _FEWEST_IMAGES or not (read_edges := edge_maps(files, np.array(names))):
        return
    gaze = np.array([resize(maps[by_image[name]], _CELLS).sum(0) for name in names])
    edges = resize(read_edges(np.arange(len(names))), _CELLS)
    usable = gaze.any((1, 2)) & edges.any((1, 2))
    if usable.sum() >= _FEWEST_IMAGES and chance_if_upright(gaze[usable], edges[usable]) < _CHANCE:
        raise InputError(
            f"{where}: the gaze fits what is in the images far better upside down. If y grows "
            f"upwards, set gaze.origin: bottom_left; maps must have the top row first. {IF_RIGHT}"
        )
