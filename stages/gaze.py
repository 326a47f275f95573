"""Raw human attention to maps, and to fixations where there are any."""

from dataclasses import replace

import pandas as pd

from hvna.core.console import say
from hvna.core.files import replacing
from hvna.core.params import Params, Study
from hvna.core.store import write_table
from hvna.datasets.images import load_images
from hvna.datasets.questions import load_questions
from hvna.gaze.readers import read_gaze
from stages.common import GAZE, GAZE_QUESTIONS, IMAGES, QUESTIONS, raw_folder, run


def main(params: Params, study: Study) -> None:
    folder, questions = raw_folder(params, study, "gaze"), load_questions(QUESTIONS)
    gaze = read_gaze(folder, study.gaze, questions, load_images(IMAGES), params.remap.size)
    notes = gaze.maps.notes
    with replacing(GAZE) as scratch:
        replace(gaze.maps, notes={"gaze": notes, "left_out": gaze.left_out}).save(
            scratch / "maps.npz"
        )
        if gaze.fixations is not None:
            write_table(scratch / "fixations.parquet", "fixations", gaze.fixations, **notes)
    # Extraction reads only this list, so a new blur does not repeat it.
    write_table(
        GAZE_QUESTIONS, "question ids", pd.DataFrame({"question_id": gaze.maps.question_ids})
    )
    kind = "simulated gaze" if notes.get("simulated") else "gaze"
    say(f"Read {kind} for {len(gaze.maps.question_ids):,} questions.")


if __name__ == "__main__":
    run(main)
