"""Train the model, take it from a checkpoint, or record which pretrained one to use."""

from hvna.core.params import Params, Study
from hvna.datasets.questions import load_questions, overlap
from hvna.features.store import kinds_of, open_stores
from hvna.hub import Pretrained
from hvna.models.checkpoint import save_model
from hvna.models.mcan.imported import import_checkpoint
from hvna.models.names import PRETRAINED, TRAINED_HERE, resolve_name
from hvna.training.study import train_mcan, write_curves
from stages.common import FEATURES, MODEL, QUESTIONS, REPORTS, run


def main(params: Params, study: Study) -> None:
    name, curves = resolve_name(params.model.name, study.model), REPORTS / "training.csv"
    if name not in TRAINED_HERE:
        revision = Pretrained.find("model.name", name, PRETRAINED).revision
        save_model(MODEL, {"name": name, "revision": revision})
        return write_curves(curves, [])

    stores = open_stores(FEATURES, kinds_of(params.model.feature))
    if checkpoint := params.checkpoint.path:
        model = import_checkpoint(params.checkpoint, stores, study.train.max_words)
        save_model(MODEL, {"name": name, "checkpoint": checkpoint.name}, model)
        return write_curves(curves, [])

    questions, glove = load_questions(QUESTIONS), params.model.glove
    model, history = train_mcan(questions, stores, study.mcan, study.train, params.seed, glove)
    about = {
        "name": name,
        "seed": params.seed,
        "glove": glove.name if glove else None,
        "mcan": study.mcan.model_dump(),
        "train": study.train.model_dump(),
        "overlap": overlap(questions),
    }
    save_model(MODEL, about, model)
    return write_curves(curves, history)


if __name__ == "__main__":
    run(main)
