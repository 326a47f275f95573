"""Finished runs, from folders or from DVC."""

import posixpath
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError
from hvna.core.params import Params
from hvna.core.preset import load_study, raw_folder
from hvna.core.settings import load_settings
from hvna.core.store import Notes, read_frame, read_table
from hvna.report.shown_maps import RunMaps


@dataclass(frozen=True)
class Results:
    name: str
    scores: pd.DataFrame  # of the questions with gaze, by question id
    notes: Notes
    answers: pd.DataFrame | None = None  # of all graded questions, likewise
    file: Callable[[str], Path] = Path  # from a path relative to the results' folder

    @cached_property
    def maps(self) -> RunMaps:
        if not (path := self.file("maps.npz")).exists():
            raise InputError(f"{self.name} has no maps.npz. Score it again with this hvna.")
        return RunMaps.load(path)


class _Revision:
    """Files of a DVC experiment or git revision, copied out of the cache when asked for."""

    def __init__(self, name: str) -> None:
        self._name, self._scratch = name, tempfile.TemporaryDirectory()

    def __call__(self, name: str) -> Path:
        from dvc.api import DVCFileSystem  # slow to import

        source, copy = (
            posixpath.normpath(f"reports/{name}"),
            Path(self._scratch.name, Path(name).name),
        )
        try:
            files = DVCFileSystem(rev=self._name)
            if name == "scores.parquet" or files.exists(source):
                copy.write_bytes(files.read_bytes(source))
        except Exception as error:  # DVC and its git backends share no base class
            raise InputError(
                f"{self._name} is neither a folder with a scores.parquet nor an experiment or "
                "revision whose results are in DVC's cache. `dvc exp list --all-commits` lists "
                "experiments; a revision needs a committed dvc.lock, and a `dvc repro` while it "
                "is checked out."
            ) from error
        return copy


def load_results(name: str) -> Results:
    """A folder of results, `workspace`, or a DVC experiment or git revision."""
    given = Path("reports" if name == "workspace" else name).absolute()
    folders = [one for one in (given, given / "reports") if (one / "scores.parquet").is_file()]
    file = folders[0].joinpath if folders else _Revision(name)
    table, notes = read_table(file("scores.parquet"), "scores")
    graded = file("answers.parquet") if "accuracy" in notes else None
    answers = (
        read_frame(graded, "answers").set_index("question_id")
        if graded and graded.exists()
        else None
    )
    return Results(name, table.to_pandas().set_index("question_id"), notes, answers, file)


def study_images(notes: Notes, root: Path = Path()) -> Path | None:
    """Where the study folder `root` keeps the images of a run with these notes."""
    if "study" not in notes or not (root / f"studies/{notes['study']}.yaml").is_file():
        return None
    params = load_settings(root / "params.yaml", Params).model_copy(
        update={"study": notes["study"]}
    )
    return root / raw_folder(params, load_study(notes["study"], root / "studies"), "images")
