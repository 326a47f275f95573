"""Sentences that go wherever an accuracy or a leak is shown."""

from typing import Any

UNKNOWN_IMAGES = (
    "Caution: each question counts as an image of its own, so intervals are too narrow if images "
    "repeat. Give `hvna score` the --questions."
)
_PUBLISHED_WEIGHTS = (
    "Caution: the published OpenVQA and mcan-vqa weights were trained on val, the split that the "
    "gaze questions come from. If this checkpoint is one of them, these are training scores."
)


def describe_overall(accuracy: dict[str, Any]) -> str:
    bounds = (
        f" (95% interval {accuracy['low']:.2f} to {accuracy['high']:.2f})"
        if "low" in accuracy
        else ""
    )
    rules = f", under VQA's {accuracy['rules']} rules" if "rules" in accuracy else ""
    overall = f"{accuracy['overall']:.2f}% of {accuracy['questions']:,} questions"
    return f"Accuracy: {overall}{bounds}{rules}."


def describe_leak(leak: dict[str, Any]) -> list[str]:
    lines = [_PUBLISHED_WEIGHTS] if leak.get("published_weights_trained_on_val") else []
    if images := leak.get("training_images"):
        lines.append(
            f"Caution: {images:,} evaluated images, with {leak['questions_on_training_images']:,} "
            "questions, are also trained on."
        )
    return lines
