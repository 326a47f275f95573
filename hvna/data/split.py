"""Which questions a model trains on, which supervise its attention, and which it is scored on.

The choice reads only which questions have gaze, never the gaze or the kind of supervision, so it is
the same in every condition of a comparison.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from hvna.config import Holdout, Settings
from hvna.data.questions import shuffled_by_name
from hvna.io import InputError


class HoldoutPlan(Settings):
    size: Holdout = None
    """A share of the images with gaze, a number of questions, or None."""
    seed: int = 0
    """Decides which images."""


@dataclass(frozen=True)
class Roles:
    training: pd.DataFrame
    supervised: pd.DataFrame  # these have gaze, and share no image with `evaluation`
    evaluation: pd.DataFrame


def assign_roles(questions: pd.DataFrame, with_gaze: Collection[str], plan: HoldoutPlan) -> Roles:
    """The hold-out comes from the training split's gaze or, if it has none, the other split's."""
    images, has_gaze = questions["image_id"], questions["question_id"].isin(list(with_gaze))
    training = questions["split"] == "train"
    evaluation, supervised = ~training, training & has_gaze
    if plan.size and supervised.any():
        chosen = _hold_out(images[supervised], plan.size, plan.seed)
        # A preset's number of questions is meant for the whole data set, and may meet a part of it.
        held = images.isin(
            chosen[: images[supervised].nunique() // 2] if plan.size >= 1 else chosen
        )
        evaluation, training = evaluation | (supervised & held), training & ~held
    elif plan.size:
        supervised = has_gaze & ~images.isin(_hold_out(images[has_gaze], plan.size, plan.seed))
        evaluation &= ~images.isin(images[supervised].unique())
    supervised &= ~images.isin(images[evaluation].unique())
    parts = (training, supervised, evaluation)
    return Roles(*(questions[part].reset_index(drop=True) for part in parts))


def _hold_out(images: "pd.Series[str]", size: float, seed: int) -> list[str]:
    """A share of the images or, from 1 up, the first that reach this many questions."""
    order = shuffled_by_name(images, f"holdout {seed} ")
    if size < 1:
        return order[: math.ceil(round(size * len(order), 9))]
    return order[: 1 + int((images.value_counts()[order].cumsum() < size).sum())]


def require_supervised(supervised: pd.DataFrame) -> None:
    if supervised.empty:
        raise InputError(
            "any question that has gaze is scored, so none is left for supervision. Add gaze for "
            "the training split, or set supervision.holdout=0.5 in every run that you compare, "
            "supervision.mode=none included."
        )
