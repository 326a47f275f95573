"""GloVe's text files: a word and its numbers on each line."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hvna.io import InputError, say


def glove_size(path: Path) -> int:
    with path.expanduser().open("rb") as file:
        numbers = file.readline(2**16).split()[1:]
    if not numbers or not all(re.fullmatch(rb"[-+.0-9eE]+", number) for number in numbers):
        raise InputError(f"{path} does not start with a word and numbers. Give GloVe's .txt file.")
    return len(numbers)


def read_glove(path: Path, words: list[str]) -> NDArray[np.float32]:
    """[words, size], with zeros for a word that the file lacks."""
    rows = {word.encode(): row for row, word in enumerate(words) if word == word.lower()}
    found: dict[int, NDArray[np.float32]] = {}
    size = glove_size(path)
    with path.expanduser().open("rb") as file:
        for number, line in enumerate(file, 1):
            row = rows.get(line[: line.find(b" ")])
            if row is None:
                continue
            # A few entries are several words, such as ". . .", so count from the right.
            word, *values = line.rstrip().rsplit(b" ", size)
            if b" " in word:
                continue
            try:
                found[row] = np.array(values, np.float32).reshape(size)
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number} is not a word and {size} numbers. Unpack it again."
                ) from error
    if not line.endswith(b"\n"):
        raise InputError(
            f"{path} seems cut off: line {number} has no line break. Unpack it again, or add one."
        )
    if not found:
        raise InputError(
            f"{path} has none of the questions' words. Give GloVe's unpacked .txt file."
        )
    say(f"GloVe has {len(found):,} of {len(rows):,} words; the others start at zero.")
    vectors = np.zeros((len(words), size), np.float32)
    vectors[list(found)] = list(found.values())
    return vectors
