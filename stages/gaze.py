"""Raw human attention to maps, and to any fixations, word dwell and areas of interest."""

import numpy as np

from hvna.data.areas import study_areas
from hvna.data.gaze.formats import open_gaze, read_gaze, save_gaze
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Gaze
from hvna.data.images import image_sizes, load_images
from hvna.data.questions import QuestionSettings, load_questions
from hvna.io import say
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import Maps
from hvna.pipeline.paths import GAZE, IMAGES, QUESTIONS, SCORED
from hvna.pipeline.stage import Workspace, run


def main(
    workspace: Workspace,
    settings: GazeSettings,
    size: int,
    resizing: ResizeSettings,
    questions: QuestionSettings,
) -> None:
    scored, images = load_questions(SCORED), load_images(IMAGES)
    if scored.empty:
        save_gaze(GAZE, Gaze(Maps([], np.zeros((0, size, size), np.float32))))
        return
    source = open_gaze(workspace.raw("gaze"), settings, load_questions(QUESTIONS))
    folder = workspace.raw("images")
    gaze = read_gaze(source, settings, scored, folder, lambda _: images, size, resizing)
    sizes = image_sizes(scored["question_id"].tolist(), scored, images)
    save_gaze(
        GAZE,
        gaze,
        study_areas(workspace.raw("areas"), workspace.raw("questions"), questions, sizes),
    )
    kind = "simulated gaze" if gaze.maps.metadata.get("simulated") else "human attention"
    say(f"Read {kind} for {len(scored):,} questions.")


if __name__ == "__main__":
    run(main)
