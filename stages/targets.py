"""Supervision targets and priors on the model's tokens. Constant bytes where none are asked for."""

import pandas as pd

from hvna.data.features.settings import FeatureKind, FeatureSettings
from hvna.data.features.store import open_stores
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Gaze
from hvna.data.questions import load_questions
from hvna.data.split import require_supervised
from hvna.io import replacing
from hvna.pipeline.paths import (
    EVALUATION,
    FEATURES,
    QUESTIONS,
    SCORED,
    SUPERVISED,
    TARGETS,
    TRAINING,
)
from hvna.pipeline.stage import Workspace, run
from hvna.store import Metadata, write_table
from hvna.training.settings import PriorSettings, SupervisionSettings, needs_gaze
from hvna.training.supervision import Supervision
from hvna.training.targets import make_targets, read_priors, read_target_gaze


def main(
    workspace: Workspace,
    kinds: list[FeatureKind],
    settings: SupervisionSettings,
    prior: PriorSettings,
    gaze: GazeSettings,
    features: FeatureSettings,
) -> None:
    def gaze_of(questions: pd.DataFrame) -> Gaze:
        return read_target_gaze(questions, load_questions(QUESTIONS), workspace.raw, gaze, features)

    supervision, used = Supervision(settings), [TRAINING, EVALUATION]
    if needs_gaze(settings, prior):
        require_supervised(questions := load_questions(SUPERVISED))
        stores = open_stores(FEATURES, kinds)
        targets = make_targets(
            questions, gaze_of(questions), stores, settings.target, workspace.raw("images")
        )
        supervision, used = Supervision(settings, *targets), [*used, SUPERVISED]
    priors, of_priors = pd.DataFrame(), Metadata()
    if prior.path:
        asked = pd.concat(map(load_questions, used)).drop_duplicates("question_id")
        stores, scored = open_stores(FEATURES, kinds), gaze_of(load_questions(SCORED)).maps
        priors, of_priors = read_priors(prior.path.expanduser(), asked, stores, scored)
    of_adapter = settings.mode != "none" and not kinds
    with replacing(TARGETS) as scratch:
        for stage, own in supervision.by_stage(prior, of_adapter).items():
            own.save(scratch / f"{stage}.parquet")
        write_table(scratch / "priors.parquet", "priors", priors, **of_priors)


if __name__ == "__main__":
    run(main)
