"""Training curves, and their file."""

import math
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import pandas as pd

from hvna.io import replacing


@dataclass(frozen=True)
class Epoch:
    epoch: int
    rate: float  # the learning rate, under its column's name
    loss: float  # of the answers, per question
    accuracy: float  # percent, on the evaluated questions; NaN if they have no answers
    kl: float  # the loss on attention, per supervised question; NaN if there are none
    steps: int  # since this training or fine-tuning began

    def describe(self) -> str:
        parts = {"loss {:.3f}": self.loss, "attention loss {:.3f}": self.kl}
        parts["validation accuracy {:.2f}%"] = self.accuracy
        return ", ".join(text.format(x) for text, x in parts.items() if not math.isnan(x))


def length_of(history: list[Epoch]) -> dict[str, int]:
    """What really ran, which `train.max_steps` can make less than `train.epochs`."""
    return {"epochs": len(history), "steps": history[-1].steps}


def write_curves(path: Path, history: list[Epoch]) -> None:
    """Epochs are numbered afresh, so that fine-tuning's follow on from training's."""
    rows = [asdict(replace(epoch, epoch=number)) for number, epoch in enumerate(history, 1)]
    curves = pd.DataFrame(rows, columns=[field.name for field in fields(Epoch)])
    with replacing(path) as scratch:
        curves.to_csv(scratch, index=False, float_format="%.6g", lineterminator="\n")


def read_curves(path: Path) -> list[Epoch]:
    return [Epoch(*row) for row in pd.read_csv(path).itertuples(index=False)]
