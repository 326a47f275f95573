"""Raw questions to one table and an answer key, and the sizes of the evaluated images."""

from functools import partial

from hvna.core.console import say
from hvna.core.params import Params, Study, raw_folder
from hvna.datasets.images import describe_images, save_images
from hvna.datasets.questions import in_split, save_questions
from hvna.datasets.readers import read_questions
from hvna.features.readers import image_sizes
from hvna.models.names import is_trained_here
from stages.common import ANSWER_KEY, IMAGES, QUESTIONS, run


def main(params: Params, study: Study) -> None:
    trains = is_trained_here(params.model.name, study.model) and not params.checkpoint.path
    questions, key = read_questions(raw_folder(params, study, "questions"), study.questions, trains)
    evaluated = in_split(questions, "eval")
    sizes = partial(image_sizes, raw_folder(params, study, "features"), study.features)
    images = describe_images(raw_folder(params, study, "images"), evaluated["image_id"], sizes)
    save_questions(QUESTIONS, questions)
    key.save(ANSWER_KEY)
    save_images(IMAGES, images)
    say(f"Read {len(questions):,} questions, {len(evaluated):,} of them for evaluation.")


if __name__ == "__main__":
    run(main)
