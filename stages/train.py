"""Train the model, or record the one that takes the place of training."""

from hvna import compute
from hvna.data.features.store import open_stores
from hvna.data.questions import load_questions, overlap
from hvna.models.choice import ModelChoice
from hvna.models.info import ModelInfo
from hvna.models.saved import adopt_model, save_model
from hvna.models.settings import CheckpointSettings
from hvna.pipeline.paths import BASE_CURVES, BASE_MODEL, EVALUATION, FEATURES, TARGETS, TRAINING
from hvna.pipeline.stage import Workspace, run
from hvna.store import read_table
from hvna.training.curves import length_of, write_curves
from hvna.training.settings import Plan
from hvna.training.supervision import Supervision
from hvna.training.train import train_model


def main(
    workspace: Workspace, model: ModelChoice, plan: Plan | None, checkpoint: CheckpointSettings
) -> None:
    if plan and model.is_trained_now:
        compute.run_everywhere(lambda: _train(workspace, model, plan), __file__, workspace.compute)
        return
    recipe = (plan.train.max_words, plan.train.loss) if plan else None
    adopt_model(model, checkpoint, recipe, FEATURES, load_questions(EVALUATION), BASE_MODEL)
    write_curves(BASE_CURVES, [])


def _train(workspace: Workspace, choice: ModelChoice, plan: Plan) -> None:
    training, evaluation = load_questions(TRAINING), load_questions(EVALUATION)
    stores, plan = open_stores(FEATURES, choice.features), plan.for_questions(len(training))
    supervision = Supervision.load(TARGETS / "train.parquet")
    priors, of_priors = read_table(TARGETS / "priors.parquet", "priors")
    prior_files = (priors.to_pandas(), of_priors) if of_priors else None
    shards = [store.checksums() for store in stores.values()]
    checkpoints = workspace.checkpoints(TRAINING, EVALUATION, TARGETS, shards)
    model, history = train_model(
        training, evaluation, stores, plan, supervision, prior_files, checkpoints
    )
    if compute.rank() == 0:
        info = ModelInfo(name=choice.name).updated(
            **plan.describe(of_priors),
            **supervision.describe(),
            overlap=overlap(training["image_id"], evaluation),
            trained=length_of(history),
        )
        save_model(BASE_MODEL, info, model, [*training["image_id"], *supervision.images])
        write_curves(BASE_CURVES, history)
        checkpoints.discard()


if __name__ == "__main__":
    run(main)
