"""Answer the evaluation split, and keep the attention of the questions that have gaze."""

from hvna import distributed
from hvna.attention import write_attention
from hvna.core.console import say
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.core.resume import Journal
from hvna.core.store import write_table
from hvna.datasets.images import load_images
from hvna.datasets.questions import load_questions
from hvna.models.extract import count_cut_off, extract, gather
from hvna.models.opening import open_model
from stages.common import (
    ATTENTION,
    EVALUATION,
    FEATURES,
    IMAGES,
    MANIFESTS,
    MODEL,
    PREDICTIONS,
    RESUME,
    SCORED,
    SPLIT,
    run,
)


def main(params: Params, study: Study) -> None:
    distributed.run_everywhere(lambda: _extract(params, study), __file__, params.compute)


def _extract(params: Params, study: Study) -> None:
    questions, images = load_questions(EVALUATION), load_images(IMAGES)
    with_gaze = set(load_questions(SCORED)["question_id"])
    if params.extract.answer == "gaze":
        questions = questions[questions["question_id"].isin(with_gaze)]
    image_folder = raw_folder(params, study, "images")
    model, notes = open_model(MODEL, FEATURES, image_folder, images, questions, params.extract)
    inputs = MANIFESTS, MODEL, SPLIT, IMAGES, notes, params.compute.bf16
    journal = Journal(RESUME / "extract", params.compute.save_every, *inputs)
    extract(model, questions, images, with_gaze, journal)
    if distributed.rank() == 0:
        predictions, attention = gather(questions, journal)
        cut_off = count_cut_off(journal)
        write_table(PREDICTIONS, "predictions", predictions, model=notes["model"], cut_off=cut_off)
        write_attention(ATTENTION, attention, **notes)
        journal.discard()
        say(
            f"Answered {len(predictions):,} questions and kept the attention of {len(attention):,}."
        )


if __name__ == "__main__":
    run(main)
