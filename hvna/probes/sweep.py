"""Every way of reading a model's attention, against gaze."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from hvna.attention import Attention
from hvna.core.console import progress
from hvna.core.params import RemapParams
from hvna.maps.remap import remap
from hvna.metrics.choosing import Halves
from hvna.metrics.gaze_grid import GazeGrid
from hvna.models.answering import Answerer
from hvna.models.names import TRAINED_HERE, placed_sources


def sweep_heads(
    model: Answerer,
    questions: pd.DataFrame,
    attention: Sequence[Attention],
    gaze: GazeGrid,
    painting: RemapParams,
) -> pd.DataFrame:
    """Each question's information gain, with a column per place: `self, layer 1, head 1` and so on.

    A pretrained model has hundreds of heads, so its layers are swept with their heads averaged.
    """
    layers, heads = (list[int | str](range(1, count + 1)) for count in model.layers_and_heads)
    if model.family not in TRAINED_HERE:
        layers, heads = ["mean", *layers], ["mean"]
    readings = [
        model.reading.model_copy(update={"source": source, "layer": layer, "head": head})
        for source, layer, head in product(placed_sources(model.family), layers, heads)
    ]
    weights = {}  # by question: [places, tokens]
    for _, each in progress(model.read_many(questions, readings), "Sweeping", len(questions)):
        weights[each[0].question_id] = np.stack([one.weights for one in each])

    halves, gains = Halves(gaze, questions["image_id"].to_numpy()), {}
    for place, reading in enumerate(progress(readings, "Calibrating")):
        read = [replace(one, weights=weights[one.question_id][place]) for one in attention]
        name = f"{reading.source}, layer {reading.layer}, head {reading.head}"
        gains[name] = halves.gains(remap(read, painting))
    return pd.DataFrame(gains)
