"""The files in reports/, and the table that a run ends with."""

from pathlib import Path
from typing import Any

import pandas as pd

from hvna.core.console import say
from hvna.core.files import write_json
from hvna.core.store import Notes, write_table
from hvna.metrics.scoring import METRICS, summarise

_PUBLISHED_WEIGHTS = (
    "Caution: the published OpenVQA and mcan-vqa weights were trained on val, the split that the "
    "gaze questions come from. If this checkpoint is one of them, these are training scores."
)


def write_results(
    folder: Path,
    scores: pd.DataFrame,
    left_out: dict[str, int],
    run: Notes,
    accuracy: dict[str, Any] | None = None,
) -> None:
    """`run` records how the scores were made."""
    simulated, model = run["gaze"].get("simulated", False), run.get("model", {})
    metrics: dict[str, Any] = {"simulated_gaze": True} if simulated else {}
    if accuracy:
        metrics["accuracy"] = {
            name: accuracy[name] for name in ("overall", "questions", "rules") if name in accuracy
        }
    metrics |= summarise(scores)
    leak = dict(model.get("overlap", {}))
    leak["published_weights_trained_on_val"] = "checkpoint" in model
    for block, counts in (("leak", leak), ("left_out", left_out)):
        if any(counts.values()):
            metrics[block] = {name: count for name, count in counts.items() if count}
    write_table(folder / "scores.parquet", "scores", scores.assign(simulated_gaze=simulated), **run)
    write_json(folder / "run.json", run)
    write_json(folder / "metrics.json", metrics)
    say(describe(metrics))


def describe(metrics: dict[str, Any]) -> str:
    image, leak = metrics["image"], metrics.get("leak", {})
    gaze = "simulated gaze" if metrics.get("simulated_gaze") else "human attention"
    lines = [
        f"Attention against {gaze}, {image['questions']:,} questions:",
        " " * 17 + "".join(f"{name:>8}" for name in METRICS),
    ]
    for label, block in (("model", image), ("centre baseline", metrics["centre"])):
        cells = (f"{block[name]:8.3f}" if name in block else f"{'-':>8}" for name in METRICS)
        lines.append(f"  {label:15}" + "".join(cells))
    if "accuracy" in metrics:
        lines.append(describe_overall(metrics["accuracy"]))
    if image["undefined"]:
        lines.append(f"Undefined, since a map is empty: {image['undefined']:,}.")
    for name in METRICS:
        if count := image.get(f"undefined_{name}"):
            lines.append(f"Undefined for {name}, since a map is constant: {count:,}.")
    for reason, count in metrics.get("left_out", {}).items():
        lines.append(f"Left out, {reason.replace('_', ' ')}: {count:,}.")
    if "training_images" in leak:
        lines.append(
            describe_overlap(leak["training_images"], leak["questions_on_training_images"])
        )
    if "published_weights_trained_on_val" in leak:
        lines.append(_PUBLISHED_WEIGHTS)
    return "\n".join(lines)


def describe_overall(accuracy: dict[str, Any]) -> str:
    rules = f", under VQA's {accuracy['rules']} rules" if "rules" in accuracy else ""
    return f"Accuracy: {accuracy['overall']:.2f}% of {accuracy['questions']:,} questions{rules}."


def describe_overlap(images: int, questions: int) -> str:
    return (
        f"Caution: {images:,} evaluated images, with {questions:,} questions, are also trained on."
    )
