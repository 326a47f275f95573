"""The sweep and faithfulness, if they are on."""

import pandas as pd

from hvna.analysis.settings import ProbeSettings
from hvna.attention import read_attention
from hvna.data.images import image_files, load_images
from hvna.data.questions import load_questions
from hvna.io import InputError
from hvna.maps.settings import RemapSettings
from hvna.maps.store import Maps
from hvna.methods.settings import ExtractSettings
from hvna.pipeline.paths import ATTENTION, ENCODINGS, FEATURES, GAZE, IMAGES, MODEL, PROBES, SCORED
from hvna.pipeline.stage import Workspace, run
from hvna.store import read_frame, write_table


def main(
    workspace: Workspace,
    settings: ProbeSettings,
    extraction: ExtractSettings,
    rendering: RemapSettings,
    bf16: bool,
) -> None:
    human = Maps.load(GAZE / "maps.npz")
    parts = [pd.DataFrame({"question_id": human.question_ids})]
    if settings.sweep or settings.faithfulness:
        if not human.question_ids:
            raise InputError("the probes need gaze, and this study has none. Turn them off.")
        # Imported here, since torch is slow to load and both are off by default.
        from hvna.analysis.gaze_grid import gaze_grid
        from hvna.analysis.probes import refuse_unserved, removal_drops, sweep_heads
        from hvna.compute import configure
        from hvna.models.loading import open_model, require_inputs

        configure(workspace.compute.model_copy(update={"bf16": bf16}))
        attention, _ = read_attention(ATTENTION)
        questions = load_questions(SCORED)
        files = image_files(workspace.raw("images"), load_images(IMAGES))
        model, _ = open_model(MODEL, FEATURES, ENCODINGS, extraction)
        require_inputs(model, questions, files)
        refuse_unserved(model.capabilities, settings)
        if settings.sweep:
            path = GAZE / "fixations.parquet"
            fixations = read_frame(path, "fixations") if path.exists() else None
            gaze = gaze_grid(questions, human.values.__getitem__, fixations)
            parts.append(
                sweep_heads(model, questions, files, attention, gaze, extraction, rendering)
            )
        if settings.faithfulness:
            parts.append(
                removal_drops(model, questions, files, attention, human.values, settings.remove)
            )
    write_table(PROBES, "probes", pd.concat(parts, axis=1), probe=settings.model_dump())


if __name__ == "__main__":
    run(main)
