"""The optional analyses: the layer-by-head sweep, and faithfulness."""

import pandas as pd

from hvna.attention import read_attention
from hvna.core.params import ExtractParams, Params
from hvna.core.preset import Study, raw_folder
from hvna.core.store import read_frame, write_table
from hvna.datasets.images import load_images
from hvna.datasets.questions import load_questions
from hvna.maps.store import Maps
from hvna.training.plan import plan_training
from stages.common import ATTENTION, FEATURES, GAZE, IMAGES, MODEL, PROBES, SCORED, run


def main(params: Params, study: Study) -> None:
    human = Maps.load(GAZE / "maps.npz")
    parts = [pd.DataFrame({"question_id": human.question_ids})]
    if params.probe.sweep or params.probe.faithfulness:
        # Imported here, since torch is slow to load and both are off by default.
        from hvna.device import configure
        from hvna.metrics.gaze_grid import gaze_grid
        from hvna.models.opening import open_model
        from hvna.models.trained import TrainedModel
        from hvna.probes.faithfulness import removal_drops
        from hvna.probes.sweep import sweep_heads

        configure(params.compute)
        attention, notes = read_attention(ATTENTION)
        questions, images = load_questions(SCORED), load_images(IMAGES)
        folder, reading = raw_folder(params, study, "images"), ExtractParams(**notes["extract"])
        model, _ = open_model(MODEL, FEATURES, folder, images, questions, reading)
        if params.probe.sweep:
            path = GAZE / "fixations.parquet"
            fixations = read_frame(path, "fixations") if path.exists() else None
            gaze = gaze_grid(questions, human.values.__getitem__, fixations)
            parts.append(sweep_heads(model, questions, attention, gaze, params.remap))
        if params.probe.faithfulness and isinstance(model, TrainedModel):
            loss = plan_training(notes["model"]["name"], params, study).train.loss
            inputs = questions, attention, human.values
            parts.append(removal_drops(model, *inputs, params.probe.remove, loss))
    write_table(PROBES, "probes", pd.concat(parts, axis=1), probe=params.probe.model_dump())


if __name__ == "__main__":
    run(main)
