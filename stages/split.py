"""Give each question its role, and find the sizes of the evaluated images."""

from functools import partial

from hvna.data.features.convert import left_out_of_vgg, sizes_in_features
from hvna.data.features.settings import FeatureSettings
from hvna.data.gaze.formats import has_gaze, join_gaze, open_gaze, require_something_to_report
from hvna.data.gaze.settings import GazeSettings
from hvna.data.images import describe_images, save_images
from hvna.data.questions import load_questions, save_questions
from hvna.data.split import HoldoutPlan
from hvna.io import replacing, say, write_json
from hvna.pipeline.paths import IMAGES, QUESTIONS, SPLIT
from hvna.pipeline.stage import Workspace, run


def main(
    workspace: Workspace,
    gaze: GazeSettings,
    features: FeatureSettings,
    holdout: HoldoutPlan,
    answers_all: bool,
) -> None:
    questions, folder = load_questions(QUESTIONS), workspace.raw("gaze")
    source = open_gaze(folder, gaze, questions) if has_gaze(folder) else None
    lacking = left_out_of_vgg(workspace.raw("features"), features, questions)
    roles, scored, left_out = join_gaze(source, questions, holdout, lacking)
    if source is None:
        require_something_to_report(folder, roles.evaluation, answers_all)
        holdout = HoldoutPlan()
    sizes = partial(sizes_in_features, workspace.raw("features"), features)
    save_images(
        IMAGES, describe_images(workspace.raw("images"), roles.evaluation["image_id"], sizes)
    )
    with replacing(SPLIT) as scratch:
        for name, questions in (vars(roles) | {"scored": scored}).items():
            save_questions(scratch / f"{name}.parquet", questions)
        write_json(scratch / "notes.json", {"holdout": holdout.model_dump(), "left_out": left_out})
    if source is None:
        say(f"{folder} has no gaze, so this run reports accuracy alone.")
    else:
        supervised = len(roles.supervised)
        say(f"{len(scored):,} questions with gaze are scored, and {supervised:,} can supervise.")


if __name__ == "__main__":
    run(main)
