"""Fine-tune the trained model on human attention, or pass it on as it is."""

import shutil

from hvna.core.files import replacing
from hvna.core.params import Params
from hvna.core.preset import Study
from hvna.core.resume import Journal
from hvna.datasets.questions import load_questions
from hvna.teaching.lesson import Lesson
from hvna.training.curves import length_of, read_curves, write_curves
from hvna.training.plan import plan_training
from stages.common import (
    BASE_CURVES,
    BASE_MODEL,
    EVALUATION,
    FEATURES,
    MANIFESTS,
    MODEL,
    REPORTS,
    RESUME,
    TARGETS,
    TRAINING,
    run,
)


def main(params: Params, study: Study) -> None:
    lesson = Lesson.load(TARGETS / "finetune.parquet")
    if lesson.targets.empty:
        with replacing(MODEL) as scratch:
            scratch.mkdir()
            for path in BASE_MODEL.iterdir():  # copytree would hide why a copy failed
                shutil.copyfile(path, scratch / path.name)
        return write_curves(REPORTS / "training.csv", read_curves(BASE_CURVES))

    # Imported here, since torch is slow to load.
    from hvna import distributed
    from hvna.models.checkpoint import load_trained, read_record, save_model
    from hvna.training.study import finetune

    def work() -> None:
        model, about = load_trained(BASE_MODEL, FEATURES), read_record(BASE_MODEL)["about"]
        plan = plan_training(about["name"], params, study)
        inputs = MANIFESTS, BASE_MODEL, TRAINING, EVALUATION, TARGETS, plan.describe({})
        journal = Journal(RESUME / "finetune", params.compute.save_every, *inputs)
        questions = load_questions(TRAINING), load_questions(EVALUATION)
        history = finetune(model, *questions, plan, lesson, journal)
        if distributed.rank() == 0:
            about |= lesson.describe() | {"finetuned": length_of(history)}
            save_model(MODEL, about, model)
            write_curves(REPORTS / "training.csv", read_curves(BASE_CURVES) + history)
            journal.discard()

    return distributed.run_everywhere(work, __file__, params.compute)


if __name__ == "__main__":
    run(main)
