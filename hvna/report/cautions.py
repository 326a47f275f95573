"""Sentences on what was read and left out, and cautions that go with a result."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from hvna.analysis.run_info import FilesRead, GazeInfo, RunInfo
from hvna.models.info import ModelInfo
from hvna.report.text_tables import counted, interval, listed
from hvna.store import Metadata

UNKNOWN_IMAGES = (
    "Caution: each question counts as an image of its own, so intervals are too narrow if images "
    "repeat. Give `hvna score` the --questions."
)
REPEATS_NEUTRAL = (
    "contrast divides the attention by nearly the same, since the question or its attention is "
    "nearly that of extract.neutral. Such a map is mostly noise; use another neutral question."
)
NO_GAZE = "The study has no gaze, so there is no verdict on attention."
_PUBLISHED_WEIGHTS = (
    "Caution: the published OpenVQA and mcan-vqa weights were trained on val, the split that the "
    "gaze questions come from. If this checkpoint is one of them, these are training scores."
)

_OF_FIXATIONS = {
    "of_other_questions": "on questions that are not scored",
    "fixations_off_image": "off the image",
    "fixations_incomplete": "with no position or no duration",
}
_OF_FILES = ("files_not_read", "files_not_maps")
# Reasons whose names do not explain themselves.
_WHY = {
    "questions_kept_for_teaching": "questions outside the hold-out, kept for supervision.",
    "maps_of_training_questions": "human maps of training questions, which are never scored.",
    "maps_without_question": "human maps whose question is not in the study.",
    "questions_without_gaze": "questions with no gaze. If answered, they count towards accuracy.",
    "questions_not_answered": "questions with no gaze that the model was not asked.",
    "predictions_not_graded": "answers that the evaluation split has no key for.",
    "fixations_incomplete": "fixations with no position or no duration.",
    "fixations_off_image": "fixations outside their image.",
    "empty_viewings": "viewings with no attention on the image.",
    "bad_trials": "trials that are empty, or whose positions and times differ in number.",
    "repeated_samples": "tracker samples that repeat their fixation.",
    "rows_of_other_events": "rows of saccades, blinks and other events that are not fixations.",
    "rows_marked_invalid": "rows that the tracker marks as invalid or as off the surface.",
    "rows_without_question_id": "fixations between the trials.",
    "fixations_between_images": "fixations before or after their trial's image was shown.",
    "rows_of_other_eye": "rows of the second eye, where both were recorded.",
    "files_not_read": "files beside the gaze that hold no fixations.",
    "questions_without_features": "training questions whose image the VGG file leaves out.",
    "files_not_maps": "files among the maps that are not named as one.",
    "reading_of_another_text": "questions whose words on screen were not the model's.",
    "teaching_empty_maps": "maps for supervision that are empty on the model's tokens.",
    "teaching_questions_alone_on_their_image": "questions whose image has no other to lend a map.",
    "questions_without_edges": "questions whose image is missing or blank, for the edges only.",
    "questions_without_areas": "questions with no area of interest, for those scores only.",
    "empty_priors": "priors that are empty, and so count as flat.",
}


def name_rules(rules: str) -> str:
    owners = {"relaxed": "ChartQA's relaxed", "textvqa": "TextVQA's", "vizwiz": "VizWiz's"}
    return owners.get(rules, f"VQA's {rules}") + " rules"


def describe_pretraining(model: ModelInfo | None) -> list[str]:
    """What the model may have seen, where this study did not train it."""
    if model and model.from_another_study and model.overlap is None:
        return ["Caution: the model's folder does not say which images it was trained on."]
    if model is None or model.training_data is None:
        return []
    return [
        f"Caution: {model.title} may have been trained on these questions or images, as such "
        f"models often are on VQA v2 val and Visual Genome. {model.training_data}".rstrip()
    ]


def describe_fitted(of_other_questions: float, of_other_images: float) -> str:
    """A readout always stands beside the same readout of heads that had another question."""
    text = (
        "The readout is fitted to gaze. It tells what the heads contain, not where the model looks."
    )
    for bits, whose in (
        (of_other_questions, "the image's other questions"),
        (of_other_images, "questions on other images"),
    ):
        if math.isfinite(bits):
            return f"{text} The same readout of the heads for {whose} gains {bits:z.3f} bits."
    return text


def describe_blind_spots(metrics: dict[str, Any]) -> list[str]:
    lines = []
    if sink := metrics.get("sink"):
        lines.append(
            f"Caution: whatever is asked, {sink['model']:.0%} of the model's maps peak in one "
            f"cell, at the {sink['place']}, where {sink['people']:.0%} of people's do."
        )
    if metrics.get("fitted_readout"):
        swaps = (metrics.get(block, {}) for block in ("swapped_question", "swapped"))
        lines.append(describe_fitted(*(one.get("information_gain", math.nan) for one in swaps)))
    if count := metrics["image"].get("repeats_neutral"):
        lines.append(f"Caution: for {count:,} of the questions, {REPEATS_NEUTRAL}")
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
    return text + _describe_guesses(accuracy)


def _describe_guesses(accuracy: dict[str, Any]) -> str:
    if not (lead := accuracy.get("over_question_only")):
        return ""
    blind = (
        f"a linear model that sees only the question, which gets {accuracy['question_only']:.2f}%"
    )
    points = f"{lead['mean']:+z.1f} points" + (f" {interval(lead, 1)}" if "low" in lead else "")
    if lead.get("low", 0) > 0:
        return f" That beats {blind}, by {points.removeprefix('+')}."
    clearly = " clearly" if lead["mean"] > 0 else ""
    return (
        f" Caution: the model does not{clearly} beat {blind} ({points}), so its accuracy is no "
        "sign that it uses the image."
    )


def describe_cut_off(run: RunInfo) -> list[str]:
    if not (run.answers_cut_off and run.extract):
        return []
    return [
        f"Caution: {run.answers_cut_off:,} of the model's answers reached extract.max_tokens "
        f"({run.extract.max_tokens}) and were cut off there."
    ]


def describe_leak(leak: dict[str, Any]) -> list[str]:
    lines = [_PUBLISHED_WEIGHTS] if leak.get("published_weights_trained_on_val") else []
    if images := leak.get("training_images"):
        lines.append(
            f"Caution: {images:,} evaluated images, with {leak['questions_on_training_images']:,} "
            "questions, are also trained on."
        )
    return lines


def describe_reading(gaze: GazeInfo | None, left_out: Mapping[str, int]) -> list[str]:
    read, lines, told = gaze.read if gaze else None, [], set[str]()
    if gaze and read:
        lines.append(_what_was_read(read, gaze.weighted_by_duration))
    if read and read.fixations:
        counts = {**left_out, "of_other_questions": read.of_other_questions}
        lost = {why: counts.get(key, 0) for key, why in _OF_FIXATIONS.items()}
        parts = [f"{count:,} {why}" for why, count in lost.items() if count]
        if read.other_questions:
            parts[0] += f" ({read.other_questions})"
        total, told = sum(lost.values()), set(_OF_FIXATIONS)
        share = f"{total:,} of those fixations ({total / read.fixations:.1%}): {listed(parts)}"
        lines.append(f"Left out {share}." if total else "All of those fixations are used.")
    if read and read.taken_to_fill_screen:
        lines.append("Each image is taken to have filled the screen; if not, set gaze.shown.")
    for reason, count in left_out.items():
        if count and reason not in told:
            names = f" ({read.unread})" if reason in _OF_FILES and read and read.unread else ""
            words = reason.replace("teaching", "supervision").replace("_", " ")
            lines.append(f"Left out, {words}: {count:,}{names}.")
    return lines


def _what_was_read(read: FilesRead, weighted_by_duration: bool) -> str:
    trackers = [name for name in read.formats if name != "table"]
    files = counted(read.files, "gaze file") + (f" ({listed(trackers)})" if trackers else "")
    if read.fixations is None:
        return f"Read {files} of maps."
    weights = "Durations weight the fixations in the maps"
    if not weighted_by_duration:
        weights = "No durations are used, so every fixation weighs the same"
    found = f"{counted(read.fixations, 'fixation')} of {counted(read.viewers, 'viewer')}"
    return f"Read {files}: {found}. {weights}."


def explain_left_out(metrics: Metadata) -> Iterator[tuple[int, str]]:
    for reason, count in metrics.get("left_out", {}).items():
        yield count, _WHY.get(reason, f"{reason.replace('_', ' ')}.")
    for key, count in metrics.get("image", {}).items():
        if key == "undefined" and count:
            yield count, "questions have no score, since the model's or the human map is empty."
        elif key.startswith("undefined_"):
            yield count, f"questions have no {key.partition('_')[2]}, since a map is constant."
