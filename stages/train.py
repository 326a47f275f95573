"""Train the model, or record which pretrained one to use."""

from hvna.core.params import Params, Study
from hvna.datasets.questions import load_questions
from hvna.features.store import kinds_of, open_stores
from hvna.models.checkpoint import save_model
from hvna.models.names import TRAINED_HERE, resolve_name
from hvna.models.pretrained.hub import identify
from hvna.training.study import train_mcan, write_curves
from stages.common import FEATURES, MODEL, QUESTIONS, REPORTS, run


def main(params: Params, study: Study) -> None:
    name = resolve_name(params.model.name, study.model)
    if name in TRAINED_HERE:
        stores = open_stores(FEATURES, kinds_of(params.model.feature))
        questions = load_questions(QUESTIONS)
        model, history = train_mcan(questions, stores, study.mcan, study.train, params.seed)
        about = {"name": name, "feature": params.model.feature, "seed": params.seed}
        recipe = {"mcan": study.mcan.model_dump(), "train": study.train.model_dump()}
        save_model(MODEL, about | recipe, model)
    else:
        history = []
        save_model(MODEL, identify(name))
    write_curves(REPORTS / "training.csv", history)


if __name__ == "__main__":
    run(main)
