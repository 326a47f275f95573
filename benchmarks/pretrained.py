"""`python -m benchmarks.pretrained MODEL STUDY`: extraction against the usual loop, in one run."""

import resource
import time
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.timing import peak_gigabytes
from benchmarks.usual_loop import UsualLoop
from hvna.data.images import find_image_files
from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings
from hvna.methods.catalogue import resolve_method
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.models.choice import choose_existing
from hvna.models.loading import load_chosen
from hvna.models.settings import GenerationSettings


def main(
    name: str,
    study: Annotated[Path, typer.Argument(help="A folder with questions/ and images/.")],
    images: Annotated[int, typer.Option(min=1, help="How many of its images.")] = 2,
    source: str = "auto",
) -> None:
    questions = read_questions(study / "questions", QuestionSettings(format="table"))[0]
    questions = questions[questions["image_id"].isin(questions["image_id"].unique()[:images])]
    files = find_image_files(study / "images", questions["image_id"])
    model, _ = load_chosen(choose_existing(name, "MODEL"), GenerationSettings())
    settings = resolve_method(model.capabilities, ExtractSettings(source=source))

    # Ours goes first, so that it bears the warm-up and its peak memory is its own.
    start = time.perf_counter()
    found = read_attention_of(model, questions, files, [settings])
    ours = {row.question_id: answer.text for answer, (row,) in found}
    seconds, peak = (
        time.perf_counter() - start,
        peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF)),
    )
    print(f"{settings.source}: {seconds / len(questions):.2f} s a question, peak {peak:.2f} GB")
    del model, found

    usual, same = UsualLoop(name), 0
    start = time.perf_counter()
    for question_id, image_id, text in questions[
        ["question_id", "image_id", "question"]
    ].to_numpy():
        answer, _ = usual.ask(files[image_id], text)
        same += answer.strip().removesuffix(".").lower() == ours[question_id]
    usual_seconds = time.perf_counter() - start
    peak = peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    print(f"usual loop: {usual_seconds / len(questions):.2f} s a question, peak {peak:.2f} GB")
    print(f"{usual_seconds / seconds:.2f}x, with {same} of {len(questions)} answers the same")


if __name__ == "__main__":
    typer.run(main)
