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


def name_rules(rules: str) -> str:
    owners = {"relaxed": "ChartQA's relaxed", "textvqa": "TextVQA's", "vizwiz": "VizWiz's"}
    return owners.get(rules, f"VQA's {rules}") + " rules"


def describe_pretraining(model: dict[str, Any]) -> list[str]:
    if "training_data" not in model:
        return []
    return [
        f"Caution: {model['name']} may have been trained on these questions or images, as such "
        f"models often are on VQA v2 val and Visual Genome. {model['training_data']}"
    ]


def describe_blind_spots(metrics: dict[str, Any]) -> list[str]:
    lines = []
    if sink := metrics.get("sink"):
        lines.append(
            f"Caution: whatever is asked, {sink['model']:.0%} of the model's maps peak in one "
            f"cell, at the {sink['place']}, where {sink['people']:.0%} of people's do."
        )
    if unseen := metrics["image"].get("unseen_gaze"):
        lines.append(
            f"The model crops its images: {unseen:.1%} of the gaze is on parts that it never saw, "
            "where its attention counts as 0."
        )
    return lines


def describe_overall(accuracy: dict[str, Any]) -> str:
    bounds = (
        f" (95% interval {accuracy['low']:.2f} to {accuracy['high']:.2f})"
        if "low" in accuracy
        else ""
    )
    rules = f", under {name_rules(accuracy['rules'])}" if "rules" in accuracy else ""
    overall = f"{accuracy['overall']:.2f}% of {accuracy['questions']:,} questions"
    text = f"Accuracy: {overall}{bounds}{rules}."
    if accuracy.get("tidied_as_llava"):
        text += " Answers were put in lower case with no final full stop, as LLaVA's scripts do."
    if lower := accuracy.get("overall_in_lower_case"):
        text += (
            " Caution: the official scorer takes answers as they are. In lower case and with no "
            f"final full stop, they would score {lower:.2f}%."
        )
    return text


def describe_cut_off(run: dict[str, Any]) -> list[str]:
    if not (count := run.get("answers_cut_off")):
        return []
    return [
        f"Caution: {count:,} of the model's answers reached extract.max_tokens "
        f"({run['extract']['max_tokens']}) and were cut off there."
    ]


def describe_leak(leak: dict[str, Any]) -> list[str]:
    lines = [_PUBLISHED_WEIGHTS] if leak.get("published_weights_trained_on_val") else []
    if images := leak.get("training_images"):
        lines.append(
            f"Caution: {images:,} evaluated images, with {leak['questions_on_training_images']:,} "
            "questions, are also trained on."
        )
    return lines
