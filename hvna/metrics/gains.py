"""The verdict's measures: the information gain of a model's maps, and of each baseline's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hvna.maps.store import ReadRows
from hvna.metrics.baselines import Pairs
from hvna.metrics.catalogue import BEYOND_EDGES, INFORMATION_GAIN
from hvna.metrics.information import Gain, Information
from hvna.metrics.scoring import Blocks

GAIN = INFORMATION_GAIN.name
# A baseline's column of the model's lead in bits, with both calibrated on the same questions.
LEAD = "lead"


def score_gains(
    information: Information,
    machine: ReadRows,
    swaps: Mapping[str, Pairs],
    baselines: Mapping[str, ReadRows],
) -> tuple[Blocks, Gain]:
    """A block for the model and for each swap and baseline; and the model's own gain."""
    usable = information.usable([machine])
    own = information.gain([machine], usable)
    others = {
        name: information.swapped_gain(machine, pairs[:, usable[pairs].all(0)])
        for name, pairs in swaps.items()
    }
    for name, maps in baselines.items():
        others[name] = information.gain([maps], usable & information.usable([maps]))

    columns: dict[str, dict[str, Any]] = {"image": {GAIN: own.bits}}
    for name, other in others.items():
        # A fit on more questions is a better one, which must not pass for a lead.
        shared = np.isfinite(other.bits)
        ours = own if (shared == usable).all() else information.gain([machine], shared)
        columns[name] = {GAIN: other.bits, LEAD: ours.bits - other.bits}
        if name == "edges":
            both = information.gain([machine, baselines[name]], shared, [ours, other])
            columns["image"][BEYOND_EDGES.name] = both.bits - other.bits
    return {name: pd.DataFrame(block) for name, block in columns.items()}, own
