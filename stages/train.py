"""Train the model, take it from a checkpoint, or record which pretrained one to use."""

from hvna import distributed
from hvna.core.params import Params
from hvna.core.preset import Study
from hvna.core.resume import Journal
from hvna.core.store import read_table
from hvna.datasets.questions import load_questions, overlap
from hvna.features.store import Stores, kinds_of, open_stores
from hvna.hub import Pretrained
from hvna.models.cards import describe_training_data
from hvna.models.checkpoint import save_model
from hvna.models.mcan.imported import import_checkpoint
from hvna.models.names import PRETRAINED, TRAINED_HERE, resolve_name
from hvna.teaching.lesson import Lesson
from hvna.training.curves import length_of, write_curves
from hvna.training.plan import Plan, plan_training
from hvna.training.study import train_model
from stages.common import (
    BASE_CURVES,
    BASE_MODEL,
    EVALUATION,
    FEATURES,
    MANIFESTS,
    RESUME,
    TARGETS,
    TRAINING,
    run,
)


def main(params: Params, study: Study) -> None:
    name = resolve_name(params.model.name, study.model)
    if name not in TRAINED_HERE:
        found = Pretrained.find("model.name", name, PRETRAINED)
        card = describe_training_data(found)
        save_model(BASE_MODEL, {"name": name, "revision": found.revision, "training_data": card})
        return write_curves(BASE_CURVES, [])

    plan = plan_training(name, params, study)
    stores = open_stores(FEATURES, kinds_of(params.model.feature))
    if checkpoint := params.checkpoint.path:
        model = import_checkpoint(params.checkpoint, stores, plan.train.max_words)
        save_model(BASE_MODEL, {"name": name, "checkpoint": checkpoint.name}, model)
        return write_curves(BASE_CURVES, [])
    return distributed.run_everywhere(
        lambda: _train(name, plan, stores, params), __file__, params.compute
    )


def _train(name: str, plan: Plan, stores: Stores, params: Params) -> None:
    training, evaluation = load_questions(TRAINING), load_questions(EVALUATION)
    lesson = Lesson.load(TARGETS / "train.parquet")
    priors, about_priors = read_table(TARGETS / "priors.parquet", "priors")
    prior_files = (priors.to_pandas(), about_priors) if about_priors else None
    about = {"name": name, **plan.describe(about_priors), **lesson.describe()}
    inputs = (
        MANIFESTS,
        TRAINING,
        EVALUATION,
        TARGETS,
        about,
        [one.checksums() for one in stores.values()],
    )
    journal = Journal(RESUME / "train", params.compute.save_every, *inputs)
    model, history = train_model(training, evaluation, stores, plan, lesson, prior_files, journal)
    if distributed.rank() == 0:
        about |= {"overlap": overlap(training, evaluation), "trained": length_of(history)}
        save_model(BASE_MODEL, about, model)
        write_curves(BASE_CURVES, history)
        journal.discard()


if __name__ == "__main__":
    run(main)
