"""Give each question its role, and find the sizes of the evaluated images."""

from functools import partial

from hvna.core.console import say
from hvna.core.files import replacing, write_json
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.datasets.images import describe_images, save_images
from hvna.datasets.questions import load_questions, save_questions
from hvna.datasets.split import plan_holdout
from hvna.features.readers import image_sizes, left_out_of_vgg
from hvna.gaze.readers import join_gaze, open_gaze
from stages.common import IMAGES, QUESTIONS, SPLIT, run


def main(params: Params, study: Study) -> None:
    questions, holdout = load_questions(QUESTIONS), plan_holdout(params, study)
    source = open_gaze(raw_folder(params, study, "gaze"), study.gaze, questions)
    lacking = left_out_of_vgg(raw_folder(params, study, "features"), study.features, questions)
    roles, scored, left_out = join_gaze(source, questions, holdout, lacking)
    sizes = partial(image_sizes, raw_folder(params, study, "features"), study.features)
    folder = raw_folder(params, study, "images")
    save_images(IMAGES, describe_images(folder, roles.evaluation["image_id"], sizes))
    with replacing(SPLIT) as scratch:
        for name, questions in (vars(roles) | {"scored": scored}).items():
            save_questions(scratch / f"{name}.parquet", questions)
        write_json(scratch / "notes.json", {"holdout": holdout.model_dump(), "left_out": left_out})
    say(f"{len(scored):,} questions with gaze are scored, and {len(roles.teaching):,} can teach.")


if __name__ == "__main__":
    run(main)
