"""Attention over tokens to 2D maps."""

from hvna.attention import read_attention
from hvna.core.console import say
from hvna.core.params import Params, Study
from hvna.maps.remap import remap
from hvna.maps.store import Maps
from stages.common import ATTENTION, REMAPPED, run


def main(params: Params, study: Study) -> None:
    attention, notes = read_attention(ATTENTION)
    if params.remap.kernel == "gaussian" and not any(row.is_region.any() for row in attention):
        say("This model attends to cells only, so the gaussian kernel changes nothing.")
    question_ids, maps = [row.question_id for row in attention], remap(attention, params.remap)
    Maps(question_ids, maps, notes | {"remap": params.remap.model_dump()}).save(REMAPPED)


if __name__ == "__main__":
    run(main)
