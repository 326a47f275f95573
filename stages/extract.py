"""Answer the evaluation split, and keep the attention of the questions that have gaze."""

from importlib.metadata import version
from pathlib import Path

from hvna import compute
from hvna.data.images import image_files, load_images
from hvna.data.questions import load_questions
from hvna.io import read_json, say
from hvna.methods.catalogue import describe_method, resolve_method
from hvna.methods.extraction import extract, gather, questions_to_answer
from hvna.methods.settings import ExtractSettings
from hvna.models.loading import open_model, require_inputs
from hvna.models.user_code import refusing_other_reads
from hvna.pipeline.paths import (
    ATTENTION,
    ENCODINGS,
    EVALUATION,
    FEATURES,
    IMAGES,
    MANIFESTS,
    MODEL,
    PREDICTIONS,
    SCORED,
    SPLIT,
)
from hvna.pipeline.stage import Workspace, run
from hvna.store import Metadata


def main(workspace: Workspace, settings: ExtractSettings, bf16: bool) -> None:
    options = workspace.compute.model_copy(update={"bf16": bf16})
    compute.run_everywhere(lambda: _extract(workspace, settings), __file__, options)


def _extract(workspace: Workspace, settings: ExtractSettings) -> None:
    questions, images = load_questions(EVALUATION), load_images(IMAGES)
    with_gaze = set(load_questions(SCORED)["question_id"])
    files = image_files(workspace.raw("images"), images)
    model, info = open_model(MODEL, FEATURES, ENCODINGS, settings)
    questions = questions_to_answer(model.capabilities, questions, with_gaze, settings.answer)
    require_inputs(model, questions, files)
    settings = resolve_method(model.capabilities, settings)
    metadata = {
        "model": info.stored(),
        "extract": describe_method(model.capabilities, settings),
        "device": compute.name_device(),
        "versions": {name: version(name) for name in info.libraries},
    }
    checkpoints = workspace.checkpoints(MODEL, SPLIT, IMAGES, MANIFESTS / "features.json", metadata)
    tracked = map(Path, read_json(MANIFESTS / "model.json", Metadata))
    with refusing_other_reads(info.name, [*tracked, *files.values()]):
        extract(model, questions, files, with_gaze, settings, checkpoints)
    if compute.rank() == 0:
        found = gather(questions, images, checkpoints)
        found.save(PREDICTIONS, ATTENTION, **metadata)
        checkpoints.discard()
        kept = len(found.attention)
        say(f"Answered {len(found.answers):,} questions and kept the attention of {kept:,}.")


if __name__ == "__main__":
    run(main)
