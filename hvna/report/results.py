"""metrics.json, scores.parquet, and the table that a run ends with."""

from pathlib import Path
from typing import Any

import pandas as pd

from hvna.core.console import say
from hvna.core.files import write_json
from hvna.core.store import Notes, write_table
from hvna.metrics.scoring import METRICS, rounded, summarise


def write_results(
    folder: Path,
    scores: pd.DataFrame,
    left_out: dict[str, int],
    run: Notes,
    answers: pd.DataFrame | None = None,
) -> None:
    """`run` records how the scores were made; `answers` has each question's `accuracy`, 0 to 1."""
    simulated = run["gaze"].get("simulated", False)
    metrics: dict[str, Any] = {"simulated_gaze": True} if simulated else {}
    if answers is not None:
        if answered := int(answers["accuracy"].count()):
            overall = rounded(100 * answers["accuracy"].mean())
            metrics["accuracy"] = {"overall": overall, "questions": answered}
            left_out = left_out | {"questions_without_answer": len(answers) - answered}
        scores = scores.merge(answers, how="left", on="question_id")
    metrics |= summarise(scores)
    if counts := {reason: count for reason, count in left_out.items() if count}:
        metrics["left_out"] = counts
    write_table(folder / "scores.parquet", "scores", scores.assign(simulated_gaze=simulated), **run)
    write_json(folder / "run.json", run)
    write_json(folder / "metrics.json", metrics)
    say(describe(metrics))


def describe(metrics: dict[str, Any]) -> str:
    image = metrics["image"]
    gaze = "simulated gaze" if metrics.get("simulated_gaze") else "human gaze"
    lines = [
        f"Attention against {gaze}, {image['questions']:,} questions:",
        " " * 17 + "".join(f"{name:>8}" for name in METRICS),
    ]
    for label, block in (("model", image), ("centre baseline", metrics["centre"])):
        cells = (f"{block[name]:8.3f}" if name in block else f"{'-':>8}" for name in METRICS)
        lines.append(f"  {label:15}" + "".join(cells))
    if accuracy := metrics.get("accuracy"):
        lines.append(
            f"Accuracy: {accuracy['overall']:.2f}% of {accuracy['questions']:,} questions."
        )
    if image["undefined"]:
        lines.append(f"Undefined, since a map is empty: {image['undefined']:,}.")
    for name in METRICS:
        if count := image.get(f"undefined_{name}"):
            lines.append(f"Undefined for {name}, since a map is constant: {count:,}.")
    for reason, count in metrics.get("left_out", {}).items():
        lines.append(f"Left out, {reason.replace('_', ' ')}: {count:,}.")
    return "\n".join(lines)
