"""Raw human attention to maps, and to fixations and word dwell where there are any."""

from hvna.core.console import say
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.datasets.images import load_images
from hvna.datasets.questions import load_questions
from hvna.gaze.readers import open_gaze, read_gaze, save_gaze
from stages.common import GAZE, IMAGES, QUESTIONS, SCORED, run


def main(params: Params, study: Study) -> None:
    source = open_gaze(raw_folder(params, study, "gaze"), study.gaze, load_questions(QUESTIONS))
    scored, images = load_questions(SCORED), load_images(IMAGES)
    folder, size = raw_folder(params, study, "images"), params.remap.size
    gaze = read_gaze(source, study.gaze, scored, folder, lambda _: images, size, params.resize)
    save_gaze(GAZE, gaze)
    kind = "simulated gaze" if gaze.maps.notes.get("simulated") else "human attention"
    say(f"Read {kind} for {len(scored):,} questions.")


if __name__ == "__main__":
    run(main)
