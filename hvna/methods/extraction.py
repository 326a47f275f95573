"""Answering the evaluation split in several processes, in parts that outlast a kill."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from hvna import compute
from hvna.attention import Attention, read_attention, write_attention
from hvna.data.images import Images, image_sizes
from hvna.io import InputError, estimating, progress, replacing, say
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.models.base import Answer, Capabilities, VQAModel
from hvna.models.batches import ImageSources, blocks, generate_answers
from hvna.resume import CheckpointFolder
from hvna.store import read_table, write_table

_FEW_QUESTIONS = 500


@dataclass
class Extracted:
    answers: dict[str, str] = field(default_factory=dict)  # by question id
    attention: list[Attention] = field(default_factory=list)
    cut_off: int = 0  # the answers that reached `max_tokens`

    def add(self, question_id: str, answer: Answer) -> None:
        self.answers[question_id] = answer.text
        self.cut_off += answer.cut_off

    def save(self, predictions: Path, attention: Path, **metadata: Any) -> None:
        columns = {"question_id": list(self.answers), "prediction": list(self.answers.values())}
        table = pd.DataFrame(columns)
        write_table(predictions, "predictions", table, **metadata, cut_off=self.cut_off)
        write_attention(attention, self.attention, **metadata)


def questions_to_answer(
    model: Capabilities, questions: pd.DataFrame, with_gaze: Collection[str], which: str
) -> pd.DataFrame:
    """By `extract.answer`. A slow model gets many questions without gaze only for its accuracy."""
    has_gaze = questions["question_id"].isin(with_gaze)
    if which == "gaze":
        return questions[has_gaze]
    if model.is_fast or (~has_gaze).sum() <= _FEW_QUESTIONS:
        return questions
    is_graded = questions["answers"].map(len) > 0
    if which == "all" or not has_gaze.any():
        return questions[has_gaze | is_graded]
    if graded := int((is_graded & ~has_gaze).sum()):
        say(f"For accuracy on {graded:,} more questions with no gaze, set extract.answer=all.")
    return questions[has_gaze]


def extract(
    model: VQAModel,
    questions: pd.DataFrame,
    images: ImageSources,
    with_gaze: Collection[str],
    settings: ExtractSettings,
    checkpoints: CheckpointFolder,
) -> None:
    """Answer this process's share of the questions that `checkpoints` does not have yet."""
    done = {name for part in _parts(checkpoints) for name in _load_answers(part).answers}
    compute.wait_for_all()  # before any of them adds a part
    if done:
        say(f"Resuming after {len(done):,} of {len(questions):,} questions.")
    # Attention can cost more than the answer, so the questions that need it share blocks.
    ordered = questions.sort_values(
        "question_id", key=lambda ids: ~ids.isin(with_gaze), kind="stable"
    )
    left = [block for block in blocks(model, ordered) if block["question_id"].iloc[0] not in done]
    own, found = left[compute.rank() :: compute.size()], Extracted()
    for number, block in enumerate(
        progress(estimating(own, "Answering"), "Answering", len(own)), 1
    ):
        ids = block["question_id"].tolist()
        if any(question_id in with_gaze for question_id in ids):
            for answer, (attention,) in read_attention_of(model, block, images, [settings]):
                found.add(attention.question_id, answer)
                if attention.question_id in with_gaze:
                    found.attention.append(attention)
        else:
            answers = generate_answers(model, block, images)
            for question_id, answer in zip(ids, answers, strict=True):
                found.add(question_id, answer)
        if number == len(own) or checkpoints.is_due():
            with replacing(checkpoints.folder / f"part-{block.index[0]}") as scratch:
                found.save(scratch / "predictions.parquet", scratch / "attention.parquet")
            found = Extracted()
            if number < len(own):
                say(f"Answered and saved {number / len(own):.0%}.")
    compute.wait_for_all()


def gather(questions: pd.DataFrame, images: Images, checkpoints: CheckpointFolder) -> Extracted:
    """Every answer in the order of `questions`, and the attention that was kept, sorted by id."""
    parts = list(map(_load_answers, _parts(checkpoints)))
    answered = [question_id for part in parts for question_id in part.answers]
    if sorted(answered) != sorted(questions["question_id"]):
        raise InputError(
            f"{checkpoints.folder} does not hold each question once. Delete it and run again; "
            "several machines must share this folder."
        )
    answers = {name: text for part in parts for name, text in part.answers.items()}
    kept = [
        row for part in _parts(checkpoints) for row in read_attention(part / "attention.parquet")[0]
    ]
    kept.sort(key=lambda row: row.question_id)
    sizes = image_sizes([row.question_id for row in kept], questions, images)
    return Extracted(
        {question_id: answers[question_id] for question_id in questions["question_id"]},
        [replace(row, image_size=sizes[row.question_id]) for row in kept],
        sum(part.cut_off for part in parts),
    )


def _parts(checkpoints: CheckpointFolder) -> list[Path]:
    return sorted(checkpoints.folder.glob("part-*"))


def _load_answers(part: Path) -> Extracted:
    table, metadata = read_table(part / "predictions.parquet", "predictions")
    answers = dict(zip(*table.to_pydict().values(), strict=True))
    return Extracted(answers, cut_off=metadata["cut_off"])
