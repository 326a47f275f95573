"""A run's scores as a table, and its optional analyses as text."""

from typing import Any

import pandas as pd

from hvna.metrics import AREA_SHARE, INFORMATION_GAIN, PER_QUESTION, POINTING, Metric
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
MEANINGS = {  # for the page
    "image": "Its attention, against everyone's gaze on the same question",
    "ceiling": "How well people predict each other, which is about the most to expect",
    "edges": "A map of where the brightness changes, which knows nothing of the question",
    "centre": "One blurred spot in the middle, for every image",
    "others": "Where people looked on all the other images",
    "uniform": "The model's own boxes or cells, with no attention",
    "swapped": "Its attention, taken from a question on another image",
    "swapped_image": "Its attention, taken from a question in the same words on another image",
    "swapped_question": "Its attention, taken from another question on the same image",
    "viewer_model": "Its attention, against one person at a time",
    "viewer_centre": "The spot in the middle, against one person at a time",
    "viewer_human": "Everyone else's gaze, against one person at a time",
    "text": "Its attention to the words, against how long people read each",
    "word_length": "Each word's number of letters, against how long people read it",
    "alike_model": "Near 1, the model attends alike whatever is asked",
    "alike_human": "The same for people, to compare with",
}
_OF_A_READOUT = {
    **dict.fromkeys(("image", "viewer_model"), "fitted readout"),
    "swapped": "readout of other images",
    "swapped_image": "readout of the same wording",
    "swapped_question": "readout of other questions",
    "alike_model": "likeness of fitted maps",
}
_IN_AREAS = {"image": "model", "people": "people", "centre_bias": "centre bias"}
REMOVED = {"model": "the model's top", "people": "people's top", "random": "as many at random"}


def row_of(summary: pd.DataFrame, block: str, metric: Metric = INFORMATION_GAIN) -> Any:
    """The summary's row, or None if there is no such score."""
    return summary.loc[block, metric.name] if (block, metric.name) in summary.index else None


def shown_metrics(summary: pd.DataFrame) -> list[Metric]:
    """The main metrics that this run has."""
    return [metric for metric in PER_QUESTION if metric.name in summary.index.get_level_values(1)]


def sections(is_fitted: bool) -> dict[str, dict[str, str]]:
    """`SECTIONS`, in which a readout's rows say what they are."""
    ours = _OF_A_READOUT if is_fitted else {}
    return {
        title: {block: ours.get(block, label) for block, label in blocks.items()}
        for title, blocks in SECTIONS.items()
    }


def describe_table(summary: pd.DataFrame, is_fitted: bool = False) -> list[str]:
    metrics = shown_metrics(summary)

    def cell(block: str, metric: Metric) -> str:
        row = row_of(summary, block, metric)
        mean = f"{'-' if row is None else format(row['mean'], 'z.3f'):>7}"
        if metric is INFORMATION_GAIN:
            return f"{mean} {'' if row is None else interval(row):16}"
        return mean

    def describe_row(block: str, label: str) -> str:
        count = summary["questions"][summary.index.get_level_values(0) == block].max()
        cells = "".join(cell(block, metric) for metric in metrics)
        return f"  {label:28}{cells}{count:10,.0f}"

    heads = "".join(f"{one.heading:>{24 if one is INFORMATION_GAIN else 7}}" for one in metrics)
    lines: list[str] = []
    for title, blocks in sections(is_fitted).items():
        present = summary.index.get_level_values(0)
        if rows := [describe_row(*one) for one in blocks.items() if one[0] in present]:
            lines += [title if lines else f"{title:30}{heads} questions", *rows]
    return lines


def describe_areas(summary: pd.DataFrame, is_fitted: bool) -> list[str]:
    lines, labels = [], _IN_AREAS | ({"image": _OF_A_READOUT["image"]} if is_fitted else {})
    for metric, start in (
        (AREA_SHARE, "The share of attention in the areas of interest"),
        (POINTING, "How often the map is highest in one (the pointing game)"),
    ):
        rows = {label: row_of(summary, block, metric) for block, label in labels.items()}
        if parts := [
            f"{label} {row['mean']:.3f} {interval(row)}".strip()
            for label, row in rows.items()
            if row is not None
        ]:
            lines.append(f"{start}: {'; '.join(parts)}.")
    people, bias = (row_of(summary, block, AREA_SHARE) for block in ("people", "centre_bias"))
    if people is not None and bias is not None and people["mean"] < bias["mean"] - 1e-6:
        lines.append(
            "Caution: people look at these areas less than the centre bias does. Check that the "
            "boxes are in the image's pixels, from its top left."
        )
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
