"""From each question's scores to means, intervals and tests."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.evaluation import BASELINES, Scores
from hvna.analysis.scoring import GAIN, PAIRED
from hvna.analysis.statistics import estimate, paired_test
from hvna.metrics import (
    ACCURACY,
    BEYOND_EDGES,
    EXPLAINED,
    INFORMATION_GAIN,
    PER_QUESTION,
    Metric,
    metric_named,
)

# With fewer other viewers, their gaze predicts too little to be a ceiling.
MIN_VIEWERS = 5
# These scores are themselves differences: over the centre bias, the edges and the words' lengths.
_DIFFERENCES = [("image", GAIN), ("image", BEYOND_EDGES.name), ("text", GAIN)]


def has_interval(block: str, metric: str) -> bool:
    """Not where a score is made of other images' data, which ties the images' scores together.

    Resampling images would then give too narrow an interval, or for a fixed map too wide a one.
    """
    if block == "centre":
        return metric not in (GAIN, EXPLAINED.name, "shuffled_auc")
    return block not in ("others", "swapped", "swapped_image")


def summarise(scores: Scores) -> pd.DataFrame:
    """A row per (block, metric) that has a score; see `summarise_blocks`."""
    blocks, images = scores.blocks.copy(), scores.questions["image_id"].to_numpy()
    gains = blocks["image", GAIN], blocks["ceiling", GAIN]
    blocks.insert(1, ("image", EXPLAINED.name), explained(*gains, scores.questions))
    summary = summarise_blocks(blocks, images)
    if "accuracy" not in scores.questions:
        return summary
    return pd.concat([summary, accuracy_by_gain(scores.questions["accuracy"], gains[0], images)])


def accuracy_by_gain(
    accuracy: "pd.Series[float]", gain: "pd.Series[float]", images: NDArray[Any]
) -> pd.DataFrame | None:
    """Accuracy where the gain is above its median, and where it is not, with the difference."""
    accuracy = accuracy.where(gain.notna())
    is_high = (gain > gain[accuracy.notna()].median()).astype(float).where(accuracy.notna())
    if accuracy.nunique() < 2 or not 0 < (share := is_high.mean()) < 1:
        return None
    halves = {
        (block, ACCURACY.name): 100 * accuracy.where(is_high == value)
        for block, value in (("high_gain", 1), ("low_gain", 0))
    }
    table = pd.DataFrame(halves).rename_axis(columns=["block", "metric"])
    # The mean of these is the difference between the halves, and they vary as it does.
    parts = 100 * (is_high - share) * (accuracy - accuracy.mean()) / (share * (1 - share))
    points = replace(ACCURACY, range=(-100, 100))
    tested = _test(parts.to_frame().set_axis(table.columns[:1], axis=1), images, points)
    return estimate(table, images, ACCURACY).join(tested)


def explained(
    gain: "pd.Series[float]", ceiling: "pd.Series[float]", questions: pd.DataFrame
) -> "pd.Series[float]":
    """Values whose mean is the mean `gain` over the mean `ceiling`; NaN if that is no fair share.

    They vary as that ratio does (the delta method), so its interval is that of their mean.
    """
    if questions["viewers"].median() < MIN_VIEWERS:
        return gain * np.nan
    gain, ceiling = gain.where(ceiling.notna()), ceiling.where(gain.notna())
    lowest = estimate(ceiling.to_frame(), questions["image_id"].to_numpy(), INFORMATION_GAIN)["low"]
    if not lowest.iloc[0] > 0:
        return gain * np.nan
    share = gain.mean() / ceiling.mean()
    return share + (gain - share * ceiling) / ceiling.mean()


def summarise_blocks(blocks: pd.DataFrame, images: NDArray[Any]) -> pd.DataFrame:
    """A row per (block, metric) that has a score. A baseline's row also has the model's
    difference from it in `lead`, on the questions that both have, with its interval and `p`."""
    blocks = blocks.dropna(axis=1, how="all")
    columns: list[Any] = [column for column in blocks.columns if column[1] != PAIRED]
    summary = estimate(blocks[columns], images, [metric_named(name) for _, name in columns])
    summary.loc[[not has_interval(*column) for column in columns], ["low", "high"]] = np.nan
    differences = {column: blocks[column] for column in columns if column in _DIFFERENCES}
    for block, name in columns:
        if name == GAIN and (block, PAIRED) in blocks:
            differences[block, name] = blocks[block, PAIRED]
        elif block in BASELINES:
            differences[block, name] = blocks[BASELINES[block], name] - blocks[block, name]
    if not differences:
        return summary
    metrics = [metric_named(name).of_differences() for _, name in differences]
    table = pd.DataFrame(differences).rename_axis(columns=["block", "metric"])
    tested = _test(table, images, metrics)
    invalid = [name != GAIN and not has_interval(block, name) for block, name in differences]
    tested.loc[invalid, ["lead_low", "lead_high", "p"]] = np.nan
    return summary.join(tested)


def _test(
    differences: pd.DataFrame, images: NDArray[Any], metrics: Metric | Sequence[Metric]
) -> pd.DataFrame:
    found = estimate(differences, images, metrics)[["mean", "low", "high"]]
    return found.set_axis(["lead", "lead_low", "lead_high"], axis=1).assign(
        p=paired_test(differences, images)
    )


def summarise_removal(drops: pd.DataFrame, images: NDArray[Any]) -> pd.DataFrame:
    """A row per way of removing tokens, with its `lead` over removing them at random."""
    differences, drop = (
        drops.drop(columns="random").sub(drops["random"], axis=0),
        Metric(name="drop"),
    )
    return (
        estimate(drops, images, drop).join(_test(differences, images, drop)).rename_axis("removed")
    )


def break_down(scores: Scores) -> pd.DataFrame:
    """The model and the centre baseline within each group of questions, viewers or seconds."""
    questions, groups = scores.questions, {}
    if "type" in questions:
        groups["question_type"] = questions["type"]
    if "split" in questions and questions["split"].nunique() > 1:
        groups["split"] = questions["split"]
    if "accuracy" in questions:
        right = (questions["accuracy"] >= 0.5).map({True: "right", False: "wrong"})
        groups["model_answer"] = right.where(questions["accuracy"].notna())
    tables = [] if scores.slices.empty else [scores.slices]
    for by, labels in groups.items():
        index = pd.MultiIndex.from_arrays([[by] * len(labels), labels, questions["image_id"]])
        tables.append(scores.blocks.set_axis(index)[labels.notna().to_numpy()])
    columns = pd.MultiIndex.from_product(
        [("image", "centre"), [metric.name for metric in PER_QUESTION]], names=["block", "metric"]
    )
    parts = {
        name: summarise_blocks(rows, rows.index.get_level_values(2).to_numpy())
        for table in tables
        for name, rows in table.reindex(columns=columns).groupby(level=[0, 1])
        if rows.notna().any(axis=None)
    }
    return pd.concat(parts, names=["by", "group"]) if parts else pd.DataFrame()
