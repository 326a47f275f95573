"""A run's scores as text: the table, and what it means in plain words."""

from typing import Any

import pandas as pd

from hvna.metrics.statistics import LEVEL, MIN_IMAGES
from hvna.metrics.summary import MAIN_METRICS

_SECTIONS = {
    "All viewers together": {
        "image": "model",
        "centre": "centre baseline",
        "others": "other questions' gaze",
        "uniform": "uniform on its tokens",
        "swapped": "its maps of other images",
        "swapped_question": "its maps of other questions",
    },
    "Single viewers": {
        "viewer_model": "model",
        "viewer_centre": "centre baseline",
        "viewer_human": "the other viewers (ceiling)",
    },
    "The question's words": {"text": "model", "word_length": "word length"},
}
# By baseline: the question, the answers if the model is above, below or neither, and its name.
_FOLLOWS = ("Yes", "No", "No sign of it")
_VERDICTS = {
    "swapped": ("Does it follow the image?", _FOLLOWS, "its maps of other images"),
    "swapped_question": ("Does it follow the question?", _FOLLOWS, "its maps of other questions"),
    "centre": ("Does it beat a centred blob?", ("Yes", "No", "Not clearly"), "the centre baseline"),
    "viewer_human": ("Is it as close as people?", ("Closer", "No", "No clear gap"), "the ceiling"),
    "word_length": ("Does it beat word length?", ("Yes", "No", "Not clearly"), "that baseline"),
}
_ALWAYS_ASKED = {"swapped": "one image", "swapped_question": "one question an image"}


def describe_table(summary: pd.DataFrame) -> list[str]:
    means = summary["mean"]
    lines: list[str] = []
    for title, blocks in _SECTIONS.items():
        rows = [
            f"  {label:28}"
            + "".join(
                f"{means[block, m]:7.3f}" if (block, m) in means else f"{'-':>7}"
                for m in MAIN_METRICS
            )
            + (f"  {interval(summary.loc[block, 'rho'])}" if (block, "rho") in means else "")
            for block, label in blocks.items()
            if block in means
        ]
        heads = "" if lines else "".join(f"{m:>7}" for m in MAIN_METRICS) + "  95% interval of rho"
        lines += [f"{title:30}{heads}", *rows] if rows else []
    return [line.rstrip() for line in lines]


def interval(row: Any, decimals: int = 3) -> str:
    return "" if pd.isna(row["low"]) else f"[{row['low']:.{decimals}f}, {row['high']:.{decimals}f}]"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def standing(summary: pd.DataFrame, baseline: str) -> int | None:
    """By rho: 1 if the model is above the baseline, -1 if below, 0 if unclear, None if untested."""
    if (baseline, "rho") not in summary.index:
        return None
    row: Any = summary.loc[baseline, "rho"]
    if row["images"] < MIN_IMAGES:
        return None
    return 0 if row["p"] > LEVEL else 1 if row["lead"] > 0 else -1


def describe_verdict(summary: pd.DataFrame) -> list[str]:
    lines = []
    for baseline, (question, (above, below, unclear), name) in _VERDICTS.items():
        side = standing(summary, baseline)
        if side is not None:
            row: Any = summary.loc[baseline, "rho"]
            gap = f"{abs(row['lead']):.3f} {'above' if row['lead'] > 0 else 'below'}"
            answer = {1: above, -1: below, 0: unclear}[side]
            lines.append(f"{question} {answer}: rho is {gap} {name} ({p_value(row['p'])}).")
        elif (baseline, "rho") in summary.index:
            lines.append(f"{question} Cannot tell from fewer than {MIN_IMAGES} images.")
        elif baseline in _ALWAYS_ASKED and ("image", "rho") in summary.index:
            lines.append(f"{question} Cannot tell with {_ALWAYS_ASKED[baseline]}.")
    return lines


def describe_probes(sweep: pd.DataFrame, removal: pd.DataFrame) -> list[str]:
    lines = []
    for name, row in sweep[sweep["chosen"]].iterrows() if len(sweep) else ():
        score = f"{row['mean']:.3f} {interval(row)}".strip()
        lines.append(
            f"Best head on half of the images: {name}. On the other half its rho is {score}."
        )
    if len(removal):
        lines.append("The answer's score falls, when tokens are removed, by:")
        labels = {
            "model": "the model's top",
            "people": "people's top",
            "random": "as many at random",
        }
        for name, row in removal.iterrows():
            test = "" if name == "random" else f"  against random, {p_value(row['p'])}"
            lines.append(f"  {labels[str(name)]:28}{row['mean']:7.3f}  {interval(row)}{test}")
    return lines
