"""Running any model over the evaluation split."""

from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hvna import distributed
from hvna.attention import Attention, read_attention, write_attention
from hvna.core.console import progress, say
from hvna.core.errors import InputError
from hvna.core.files import replacing
from hvna.core.resume import Journal
from hvna.core.store import read_frame, read_table, write_table
from hvna.datasets.images import Images
from hvna.models.answering import Answerer, require_finite


def extract(
    model: Answerer,
    questions: pd.DataFrame,
    images: Images,
    with_gaze: Collection[str],
    journal: Journal,
) -> None:
    """Answer this process's share of the questions that the `journal` does not have yet."""
    done = {name for part in _parts(journal) for name in _predictions(part)["question_id"]}
    distributed.wait_for_all()  # before any of them adds a part
    if done:
        say(f"Resuming after {len(done):,} of {len(questions):,} questions.")
    # Attention can cost more than the answer, so the questions that need it share blocks.
    ordered = questions.sort_values(
        "question_id", key=lambda ids: ~ids.isin(with_gaze), kind="stable"
    )
    blocks = [one for one in model.blocks(ordered) if one["question_id"].iloc[0] not in done]
    blocks = blocks[distributed.rank() :: distributed.size()]
    answers: dict[str, str] = {}
    kept: list[Attention] = []
    for number, block in enumerate(progress(blocks, "Answering"), 1):
        for question_id, answer, attention in _answer_block(model, block, images, with_gaze):
            answers[question_id] = answer
            kept += [attention] if attention else []
        if number == len(blocks) or journal.is_due():
            _save_part(journal.folder / f"part-{block.index[0]}", answers, kept, model.cut_off)
            answers, kept = {}, []
            if number < len(blocks):
                say(f"Answered and saved {number / len(blocks):.0%}.")
    distributed.wait_for_all()


def _answer_block(
    model: Answerer, block: pd.DataFrame, images: Images, with_gaze: Collection[str]
) -> Iterator[tuple[str, str, Attention | None]]:
    """Each question's id and answer, and its attention if it has gaze."""
    ids = block["question_id"].tolist()
    if not any(question_id in with_gaze for question_id in ids):
        yield from zip(ids, model.predict(block), [None] * len(ids), strict=True)
        return
    for (answer, attention), image_id in zip(model.answer(block), block["image_id"], strict=True):
        require_finite(attention)
        size = images[image_id].size if image_id in images else None
        # A copy, since a view would keep its whole batch in memory.
        kept = replace(deepcopy(attention), image_size=size)
        yield kept.question_id, answer, kept if kept.question_id in with_gaze else None


def gather(questions: pd.DataFrame, journal: Journal) -> tuple[pd.DataFrame, list[Attention]]:
    """Every question's prediction, and the attention that was kept, sorted by id."""
    predictions = pd.concat(map(_predictions, _parts(journal)))
    if sorted(predictions["question_id"]) != sorted(questions["question_id"]):
        raise InputError(
            f"{journal.folder} does not hold each question once. Delete it and run again; several "
            "machines must share this folder."
        )
    files = sorted(journal.folder.glob("part-*/attention.parquet"))
    attention = [row for file in files for row in read_attention(file)[0]]
    return questions[["question_id"]].merge(predictions), sorted(
        attention, key=lambda row: row.question_id
    )


def count_cut_off(journal: Journal) -> int:
    """How many answers reached `max_tokens`."""
    notes = (read_table(part / "predictions.parquet", "predictions")[1] for part in _parts(journal))
    return sum(one.get("cut_off", 0) for one in notes)


def _parts(journal: Journal) -> list[Path]:
    return sorted(journal.folder.glob("part-*"))


def _predictions(part: Path) -> pd.DataFrame:
    return read_frame(part / "predictions.parquet", "predictions")


def _save_part(
    part: Path, answers: dict[str, str], kept: list[Attention], cut_off: Collection[str]
) -> None:
    table = pd.DataFrame({"question_id": list(answers), "prediction": list(answers.values())})
    count = sum(question_id in cut_off for question_id in answers)
    with replacing(part) as scratch:
        write_table(scratch / "predictions.parquet", "predictions", table, cut_off=count)
        if kept:
            write_attention(scratch / "attention.parquet", kept)
