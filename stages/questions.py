"""Raw questions to one table, and the sizes of the evaluated images."""

from hvna.core.console import say
from hvna.core.params import Params, Study
from hvna.datasets.images import describe_images, save_images
from hvna.datasets.questions import in_split, save_questions
from hvna.datasets.readers import read_questions
from hvna.features.convert import image_sizes
from stages.common import IMAGES, QUESTIONS, raw_folder, run


def main(params: Params, study: Study) -> None:
    questions = read_questions(raw_folder(params, study, "questions"), study.questions)
    evaluated = in_split(questions, "eval")
    sizes = image_sizes(raw_folder(params, study, "features"), study.features)
    images = describe_images(raw_folder(params, study, "images"), evaluated["image_id"], sizes)
    save_questions(QUESTIONS, questions)
    save_images(IMAGES, images)
    say(f"Read {len(questions):,} questions, {len(evaluated):,} of them for evaluation.")


if __name__ == "__main__":
    run(main)
