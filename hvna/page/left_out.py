"""What was left out of a run, in the page's words."""

from collections.abc import Iterator

from hvna.core.store import Notes

# Reasons whose names do not explain themselves.
_WHY = {
    "questions_kept_for_teaching": "questions outside the hold-out, kept for teaching in all runs.",
    "maps_of_training_questions": "human maps of training questions, which are never scored.",
    "maps_without_question": "human maps whose question is not in the study.",
    "questions_without_gaze": "questions with no gaze. They count towards accuracy only.",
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
    "teaching_empty_maps": "maps to teach with that are empty on the model's tokens.",
    "questions_without_edges": "questions whose image is missing or blank, for the edges only.",
    "empty_priors": "priors that are empty, and so count as flat.",
}


def left_out(metrics: Notes) -> Iterator[tuple[int, str]]:
    for reason, count in metrics.get("left_out", {}).items():
        yield count, _WHY.get(reason, f"{reason.replace('_', ' ')}.")
    for key, count in metrics["image"].items():
        if key == "undefined" and count:
            yield count, "questions have no score, since the model's or the human map is empty."
        elif key.startswith("undefined_"):
            yield count, f"questions have no {key.partition('_')[2]}, since a map is constant."
