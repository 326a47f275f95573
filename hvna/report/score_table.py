"""A run's scores as a table, and its optional analyses as text."""

from typing import Any

import pandas as pd

from hvna.metrics import INFORMATION_GAIN, PER_QUESTION, Metric
from hvna.report.text_tables import interval, p_value

SECTIONS = {
    "All viewers together": {
        "image": "model",
        "ceiling": "the other viewers (ceiling)",
        "edges": "the image's edges",
        "centre": "centre baseline",
        "others": "gaze on other images",
        "uniform": "equal weights on its tokens",
        "swapped": "its maps of other images",
        "swapped_image": "its maps of the same wording",
        "swapped_question": "its maps of other questions",
    },
    "Single viewers": {
        "viewer_model": "model",
        "viewer_centre": "centre baseline",
        "viewer_human": "the other viewers (ceiling)",
    },
    "The question's words": {"text": "model", "word_length": "word length"},
    "Two questions on one image": {
        "alike_model": "likeness of the model's maps",
        "alike_human": "likeness of people's maps",
    },
}
LABELS = {block: label for blocks in SECTIONS.values() for block, label in blocks.items()}
REMOVED = {"model": "the model's top", "people": "people's top", "random": "as many at random"}


def row_of(summary: pd.DataFrame, block: str, metric: Metric = INFORMATION_GAIN) -> Any:
    """The summary's row, or None if there is no such score."""
    return summary.loc[block, metric.name] if (block, metric.name) in summary.index else None


def shown_metrics(summary: pd.DataFrame) -> list[Metric]:
    """The main metrics that this run has."""
    return [metric for metric in PER_QUESTION if metric.name in summary.index.get_level_values(1)]


def describe_table(summary: pd.DataFrame) -> list[str]:
    metrics = shown_metrics(summary)

    def cell(block: str, metric: Metric) -> str:
        row = row_of(summary, block, metric)
        mean = f"{'-' if row is None else format(row['mean'], 'z.3f'):>7}"
        if metric is INFORMATION_GAIN:
            return f"{mean} {'' if row is None else interval(row):16}"
        return mean

    def describe_row(block: str) -> str:
        count = summary["questions"][summary.index.get_level_values(0) == block].max()
        cells = "".join(cell(block, metric) for metric in metrics)
        return f"  {LABELS[block]:28}{cells}{count:10,.0f}"

    heads = "".join(f"{one.heading:>{24 if one is INFORMATION_GAIN else 7}}" for one in metrics)
    lines: list[str] = []
    for title, blocks in SECTIONS.items():
        present = summary.index.get_level_values(0)
        if rows := [describe_row(block) for block in blocks if block in present]:
            lines += [title if lines else f"{title:30}{heads} questions", *rows]
    return lines


def describe_sweep(sweep: pd.DataFrame) -> list[str]:
    return [
        f"Best head on half of the images: {name}. On the other half it gains "
        + f"{row['mean']:z.3f} bits {interval(row)}".strip()
        + "."
        for name, row in (sweep[sweep["chosen"]].iterrows() if len(sweep) else ())
    ]


def describe_removal(removal: pd.DataFrame) -> list[str]:
    lines = ["The answer's score falls, when tokens are removed, by:"] if len(removal) else []
    for name, row in removal.iterrows():
        test = "" if name == "random" else f"  against random, {p_value(row['p'])}"
        lines.append(f"  {REMOVED[str(name)]:28}{row['mean']:7.3f}  {interval(row)}{test}")
    return lines
