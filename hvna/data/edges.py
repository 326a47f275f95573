"""The edges baseline: a map that sees the image and no question."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from hvna.data.images import load_rgb
from hvna.maps.parallel import in_blocks
from hvna.maps.resize import resize
from hvna.maps.store import GRID, ReadRows

_LONGEST_SIDE = 2048  # pixels; what a larger photograph adds was on nobody's screen


def edge_map(image: Image.Image) -> NDArray[np.float32]:
    """[GRID, GRID]: the size of the brightness's gradient, summed over each cell."""
    grey = image.convert("L")
    grey.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    across, down = (part.astype(np.float32) for part in cv2.spatialGradient(np.asarray(grey)))
    # In place, for speed. cv2.magnitude rounds differently from run to run.
    sizes = np.square(across, out=across)
    sizes += np.square(down, out=down)
    np.sqrt(sizes, out=sizes)
    return np.asarray(resize(sizes[None], GRID)[0])


def edge_maps(files: Mapping[str, Path], image_ids: NDArray[Any]) -> ReadRows | None:
    """Each question's map, which is empty if its image has no file. None if no image has one."""
    places, names = pd.factorize(image_ids)
    maps = np.zeros((len(names), GRID, GRID), np.float32)

    def draw(part: slice) -> None:
        for place, name in enumerate(names[part], part.start):
            if name in files:
                maps[place] = edge_map(load_rgb(files[name]))

    in_blocks(draw, len(names), 8)
    return (lambda rows: maps[places[rows]]) if files else None
