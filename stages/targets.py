"""Supervision targets and priors on the model's tokens. Constant bytes where none are asked for."""

from functools import partial

import pandas as pd

from hvna.core.files import replacing
from hvna.core.params import Params, ResizeParams
from hvna.core.preset import Study, raw_folder
from hvna.core.store import Notes, write_table
from hvna.datasets.images import describe_images
from hvna.datasets.questions import load_questions
from hvna.datasets.split import require_teaching
from hvna.features.readers import image_sizes
from hvna.features.store import kinds_of, open_stores
from hvna.gaze.readers import open_gaze, read_gaze
from hvna.gaze.source import Gaze
from hvna.teaching.lesson import needs_gaze, plan_lessons
from hvna.teaching.prior_files import read_priors
from hvna.teaching.targets import MAP_SIZE, make_targets
from stages.common import EVALUATION, FEATURES, QUESTIONS, SCORED, TARGETS, TEACHING, TRAINING, run


def main(params: Params, study: Study) -> None:
    def gaze_of(questions: pd.DataFrame) -> Gaze:
        sizes = partial(image_sizes, raw_folder(params, study, "features"), study.features)
        folder, scored = raw_folder(params, study, "images"), ResizeParams(size=2)
        images = partial(describe_images, folder, feature_sizes=sizes)
        source = open_gaze(raw_folder(params, study, "gaze"), study.gaze, load_questions(QUESTIONS))
        return read_gaze(source, study.gaze, questions, folder, images, MAP_SIZE, scored)

    stores = partial(open_stores, FEATURES, kinds_of(params.model.feature))
    targets, priors, about, about_priors = pd.DataFrame(), pd.DataFrame(), Notes(), Notes()
    if needs_gaze(params):
        require_teaching(teaching := load_questions(TEACHING))
        target = params.supervision.target
        targets, about = make_targets(teaching, gaze_of(teaching), stores(), target)
    if folder := params.prior.path:
        parts = (TRAINING, EVALUATION, *([TEACHING] if needs_gaze(params) else []))
        asked = pd.concat(map(load_questions, parts)).drop_duplicates("question_id")
        scored = gaze_of(load_questions(SCORED)).maps
        priors, about_priors = read_priors(folder.expanduser(), asked, stores(), scored)
    with replacing(TARGETS) as scratch:
        for stage, lesson in plan_lessons(params, targets, about).items():
            lesson.save(scratch / f"{stage}.parquet")
        write_table(scratch / "priors.parquet", "priors", priors, **about_priors)


if __name__ == "__main__":
    run(main)
