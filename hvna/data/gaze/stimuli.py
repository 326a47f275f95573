"""Which question a tracker's rows belong to. Trackers know stimuli and trials, not questions."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hvna.data.images import IMAGE_SUFFIXES, image_id_of, shared_depth
from hvna.io import InputError, some

_FIX = (
    "Name the column that holds the question's id as gaze.columns.question_id, or its image as "
    "gaze.columns.image, or give their place in the file's name as gaze.files."
)
_TITLE_OF_IMAGES = re.compile(r"image|img|pic|photo", re.IGNORECASE)
_TITLE_OF_OTHER_NUMBERS = re.compile(r"trial|question|qid|media_id", re.IGNORECASE)


@dataclass(frozen=True)
class _Column:
    title: str
    values: "pd.Series[str]"  # one for each trial, indexed by viewer
    meanings: list[list[str]]  # the questions that each value may stand for
    is_stimulus: bool  # by the tracker's word; else it is a trial's number, or a variable

    @cached_property
    def ids(self) -> dict[str, str]:
        pairs = zip(self.values, self.meanings, strict=True)
        return {value: found[0] for value, found in pairs if len(found) == 1}

    @cached_property
    def counts_trials(self) -> bool:
        if self.is_stimulus or not self.values.str.fullmatch(r"\d{1,6}").all():
            return False
        return bool((self.values.astype(int).groupby(level=0).diff().dropna() > 0).all())

    @cached_property
    def tells_trials_apart(self) -> bool:
        """As an item does, and a condition does not."""
        distinct = self.values.groupby(level=0).nunique().sum()
        return self.is_stimulus or self.names_images or distinct > len(self.values) / 2

    @property
    def names_images(self) -> bool:
        return bool(self.values.str.lower().str.endswith(IMAGE_SUFFIXES).any())

    def agreement(self, other: "_Column") -> set[bool]:
        """For the trials that both place, whether they have a question in common."""
        pairs = zip(self.meanings, other.meanings, strict=True)
        return {bool({*ours} & {*theirs}) for ours, theirs in pairs if ours and theirs}


class QuestionFinder:
    def __init__(self, questions: pd.DataFrame | None) -> None:
        empty = pd.DataFrame(columns=["question_id", "image_id"])
        self._questions = empty if questions is None else questions

    @cached_property
    def _ids(self) -> set[str]:
        return set(self._questions["question_id"])

    @cached_property
    def _by_image(self) -> dict[str, list[tuple[str, str]]]:
        """Each question and its image, under the image's name with no folder."""
        found = defaultdict(list)
        for question_id, image_id in self._questions[["question_id", "image_id"]].to_numpy():
            found[_stem(image_id).casefold()].append((question_id, image_id))
        return found

    def knows(self, name: str) -> bool:
        """Whether an image of this name is the study's, or is named after a question."""
        return _stem(name).casefold() in self._by_image or _stem(name) in self._ids

    def _on_images(self, where: object, names: list[str]) -> dict[str, list[str]]:
        """The questions on each image. Folders decide between images of one name."""
        found, claims = defaultdict(list), defaultdict[str, list[tuple[int, str]]](list)
        for name in names:
            asked = self._by_image.get(_stem(name).casefold(), [])
            depths = [shared_depth(image_id_of(name), image_id) for _, image_id in asked]
            for (question_id, _), depth in zip(asked, depths, strict=True):
                claims[question_id] += [(depth, name)] * (depth == max(depths))
        for question_id, rivals in claims.items():
            best = [name for depth, name in rivals if depth == max(rivals)[0]]
            if len({image_id_of(name).casefold() for name in best}) > 1:
                raise InputError(
                    f"{where}: both {some(best, 2)} could be the image of question {question_id}. "
                    "Give the image's folder too in the table of questions."
                )
            for name in best:
                found[name].append(question_id)
        return found

    def _meanings(
        self, where: object, title: str, names: list[str], are_images: bool
    ) -> dict[str, list[str]]:
        """The questions that each of a column's values may stand for, by id or by image."""
        by_id = {name: [one for one in (name, _stem(name)) if one in self._ids] for name in names}
        by_id = {name: found[:1] for name, found in by_id.items() if found}
        if _TITLE_OF_OTHER_NUMBERS.search(title) and not are_images and "".join(names).isdecimal():
            return by_id
        by_image = self._on_images(where, names)
        suggests_images = _TITLE_OF_IMAGES.search(title) or any(
            name.lower().endswith(IMAGE_SUFFIXES) for name in by_image
        )
        if are_images or (suggests_images and len(by_image) >= len(by_id)):
            return by_image
        # A column names one kind of thing, so a filler called 1 is not question 1.
        kept = max(by_image, by_id, key=len) if len(by_id) != len(by_image) else by_id | by_image
        return {
            name: by_id[name]
            if {*by_id.get(name, [])} & {*by_image.get(name, [])}
            else by_id.get(name, []) + by_image.get(name, [])
            for name in kept
        }

    def as_in_the_study(self, ids: "pd.Series[str]") -> "pd.Series[str]":
        """pandas saves 3 as 3.0 in a column that has a blank."""
        whole = {name: name[:-2] for name in ids.unique() if name.endswith(".0")}
        known = {
            old: new for old, new in whole.items() if new in self._ids and old not in self._ids
        }
        return ids.map(lambda name: known.get(name, name)) if known else ids

    def question_ids(
        self,
        where: object,
        cells: pd.DataFrame,
        viewers: "pd.Series[str]",
        stimuli: Collection[str],
        images: Collection[str],
    ) -> "pd.Series[str] | str":
        """From whichever column of `cells` names questions.

        `stimuli` are the columns that name what was shown, and `images` those that name its image.
        """
        cells = cells.loc[:, (cells != "").any()]
        if cells.empty:
            if len(self._ids) != 1:
                raise InputError(f"{where} does not say which question its gaze is on. {_FIX}")
            return next(iter(self._ids))
        trials = pd.concat([viewers.to_frame(), cells], axis=1, ignore_index=True).drop_duplicates()
        trials = trials.astype("str").set_index(0).set_axis(cells.columns, axis=1)
        columns = []
        for title in map(str, trials):
            known = self._meanings(where, title, trials[title].unique().tolist(), title in images)
            meanings = [known.get(value, []) for value in trials[title]]
            columns.append(_Column(title, trials[title], meanings, title in stimuli))
        chosen = _choose(where, [one for one in columns if one.tells_trials_apart] or columns[:1])
        others = {name: f"stimulus {name}" if name in self._ids else name for name in chosen.values}
        return cells[chosen.title].map(others | chosen.ids)


def _choose(where: object, columns: list[_Column]) -> _Column:
    """The column that names the most questions, unless another casts doubt on it."""
    if any(one.names_images and {*map(len, one.meanings)} - {0} == {1} for one in columns):
        columns = [one for one in columns if not one.counts_trials]
    chosen = max(columns, key=lambda one: (len({*one.ids.values()}), not one.counts_trials))
    others = [one for one in columns if one is not chosen]
    is_confirmed = any(
        not other.counts_trials and chosen.agreement(other) == {True} for other in others
    )
    for column in [chosen] if chosen.ids else columns:
        for value, found in zip(column.values, column.meanings, strict=True):
            if len(found) > 1:
                raise InputError(
                    f"{where}: {column.title} {value!r} could be question {some(found)}. {_FIX}"
                )
    for other in others:
        # A trial's number is its question only by default, since most studies shuffle them.
        if other.counts_trials and not chosen.counts_trials:
            continue
        is_rival = other.names_images or 2 * len(other.ids) > len(chosen.ids)
        if is_rival and False in chosen.agreement(other):
            raise InputError(
                f"{where}: {chosen.title} and {other.title} name different questions. {_FIX}"
            )
        is_item = not other.counts_trials and other.values.nunique() > 2 - other.names_images
        if chosen.counts_trials and is_item and not is_confirmed:
            raise InputError(
                f"{where}: {chosen.title} only counts the trials, whose {other.title} differs. "
                f"{_FIX} It may be {chosen.title} if everybody had the same order."
            )
    return chosen


def _stem(name: str) -> str:
    return image_id_of(name).rpartition("/")[2]
