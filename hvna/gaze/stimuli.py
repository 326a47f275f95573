"""Which question a tracker's rows belong to. Trackers know stimuli and trials, not questions."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.datasets.images import IMAGE_SUFFIXES, image_id_of

_FIX = (
    "Name the column that holds the question's id as gaze.columns.question_id, or give the id's "
    "place in the file's name as gaze.files."
)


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
    def _by_image(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for question_id, image_id in self._questions[["question_id", "image_id"]].to_numpy():
            found[_stem(image_id).casefold()].append(question_id)
        return found

    def _meanings(self, name: str, may_be_image: bool) -> list[str]:
        """The question of that id, or those on that image."""
        named = [one for one in (name, _stem(name)) if one in self._ids][:1]
        on_image = self._by_image.get(_stem(name).casefold(), [])
        if name.lower().endswith(IMAGE_SUFFIXES) and name not in self._ids:
            return on_image or named
        return named if {*named} & {*on_image} or not may_be_image else named + on_image

    def as_in_the_study(self, ids: "pd.Series[str]") -> "pd.Series[str]":
        """pandas saves 3 as 3.0 in a column that has a blank."""
        whole = {f"{name}.0": name for name in ids[ids.str.endswith(".0")].str[:-2].unique()}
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
    ) -> "pd.Series[str] | str":
        """From whichever column of `cells` names questions. What it cannot place stays as it is.

        `stimuli` are the columns in which the tracker itself names what was shown.
        """
        cells = cells.loc[:, (cells != "").any()]
        if cells.empty:
            if len(self._ids) != 1:
                raise InputError(f"{where} does not say which question its gaze is on. {_FIX}")
            return next(iter(self._ids))
        trials = pd.concat([viewers.to_frame(), cells], axis=1, ignore_index=True).drop_duplicates()
        trials = trials.set_index(0).set_axis(cells.columns, axis=1)
        columns = []
        for title in map(str, trials):
            is_number = trials[title].str.isdecimal().all() and title not in stimuli
            meanings = [self._meanings(value, not is_number) for value in trials[title]]
            columns.append(_Column(title, trials[title], meanings, title in stimuli))
        chosen = _choose(where, [one for one in columns if one.tells_trials_apart] or columns[:1])
        return cells[chosen.title].map({value: value for value in chosen.values} | chosen.ids)


def _choose(where: object, columns: list[_Column]) -> _Column:
    """The column that names the most questions, unless another casts doubt on it."""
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
