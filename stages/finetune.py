"""Fine-tune the trained model on human attention, or pass it or its adapter on as it is."""

import shutil

from hvna.data.questions import load_questions
from hvna.io import replacing
from hvna.models.info import RECORD, read_info, read_record
from hvna.pipeline.paths import (
    ADAPTER,
    ADAPTER_CURVES,
    BASE_CURVES,
    BASE_MODEL,
    EVALUATION,
    FEATURES,
    MODEL,
    REPORTS,
    TARGETS,
    TRAINING,
)
from hvna.pipeline.stage import Workspace, run
from hvna.training.curves import length_of, read_curves, write_curves
from hvna.training.settings import Plan
from hvna.training.supervision import Supervision


def main(workspace: Workspace, plan: Plan | None) -> None:
    supervision = Supervision.load(TARGETS / "finetune.parquet")
    if plan is None or supervision.targets.empty:
        is_adapted = (ADAPTER / RECORD).exists()
        with replacing(MODEL) as scratch:
            scratch.mkdir()
            for path in set((ADAPTER if is_adapted else BASE_MODEL).iterdir()) - {ADAPTER_CURVES}:
                shutil.copyfile(path, scratch / path.name)  # copytree would hide why a copy failed
        curves = read_curves(ADAPTER_CURVES if is_adapted else BASE_CURVES)
        write_curves(REPORTS / "training.csv", curves)
        return

    # Imported here, since torch is slow to load.
    from hvna import compute
    from hvna.models.saved import load_trained, save_model
    from hvna.training.train import finetune

    def work() -> None:
        model = load_trained(BASE_MODEL, FEATURES)
        checkpoints = workspace.checkpoints(BASE_MODEL, TRAINING, EVALUATION, TARGETS)
        questions = load_questions(TRAINING), load_questions(EVALUATION)
        sized = plan.for_questions(len(questions[0]))
        history = finetune(model, *questions, sized, supervision, checkpoints)
        if compute.rank() == 0:
            info = read_info(BASE_MODEL).updated(
                **supervision.describe(), finetuned=length_of(history)
            )
            before = read_record(BASE_MODEL).get("training_images")  # unknown of a checkpoint
            save_model(MODEL, info, model, before and [*before, *supervision.images])
            write_curves(REPORTS / "training.csv", read_curves(BASE_CURVES) + history)
            checkpoints.discard()

    compute.run_everywhere(work, __file__, workspace.compute)


if __name__ == "__main__":
    run(main)
