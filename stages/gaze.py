"""Raw human attention to maps, and to fixations and word dwell where there are any."""

import pandas as pd

from hvna.core.console import say
from hvna.core.params import Params, Study, raw_folder
from hvna.core.store import write_table
from hvna.datasets.images import load_images
from hvna.datasets.questions import load_questions
from hvna.gaze.readers import read_gaze, save_gaze
from stages.common import GAZE, GAZE_QUESTIONS, IMAGES, QUESTIONS, run


def main(params: Params, study: Study) -> None:
    folder, questions = raw_folder(params, study, "gaze"), load_questions(QUESTIONS)
    gaze = read_gaze(
        folder, study.gaze, questions, load_images(IMAGES), params.remap.size, params.resize
    )
    save_gaze(GAZE, gaze)
    # Extraction reads only this list, so a new blur does not repeat it.
    scored = pd.DataFrame({"question_id": gaze.maps.question_ids})
    write_table(GAZE_QUESTIONS, "question ids", scored)
    kind = "simulated gaze" if gaze.maps.notes.get("simulated") else "human attention"
    say(f"Read {kind} for {len(scored):,} questions.")


if __name__ == "__main__":
    run(main)
