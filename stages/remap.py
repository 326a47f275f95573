"""Attention over tokens to 2D maps, and equal weights on the same tokens as a baseline."""

import numpy as np

from hvna.attention import read_attention
from hvna.io import replacing, say
from hvna.maps.render import remap
from hvna.maps.settings import RemapSettings
from hvna.maps.store import Maps, MapStack, in_chunks
from hvna.pipeline.paths import ATTENTION, REMAPPED
from hvna.pipeline.stage import Workspace, run


def main(workspace: Workspace, settings: RemapSettings) -> None:
    attention, metadata = read_attention(ATTENTION)
    if settings.kernel == "gaussian" and not any(row.is_region.any() for row in attention):
        say("This model attends to cells only, so the gaussian kernel changes nothing.")
    question_ids = [row.question_id for row in attention]
    metadata["remap"] = settings.model_dump()
    versions = {"machine": attention, "uniform": [row.uniform() for row in attention]}
    with replacing(REMAPPED) as scratch:
        for name, rows in versions.items():
            maps = MapStack(settings.size)
            for part in in_chunks(np.arange(len(rows))):
                maps.add(remap([rows[row] for row in part], settings))
            Maps(question_ids, maps.finish(), metadata).save(scratch / f"{name}.npz")


if __name__ == "__main__":
    run(main)
