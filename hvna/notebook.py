"""hvna from Python: load a run, score arrays, and draw overlays."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from hvna.analysis.baselines import centre_map
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import Results, load_results
from hvna.analysis.scoring import score_pairs
from hvna.attention import Attention, read_attention
from hvna.data.gaze.map_files import is_picture_shaped
from hvna.data.images import find_image_files, load_rgb
from hvna.io import content_hash, read_json, read_text
from hvna.maps.resize import resize
from hvna.pipeline.settings import study_images
from hvna.report import drawing
from hvna.report.text_tables import read_csv

__all__ = ["Attention", "Run", "load_run", "overlay", "score"]


class Run:
    """A finished run. `scores`, `machine` and `human` have the questions in one order."""

    def __init__(self, results: Results, images: Path | None) -> None:
        self._results, self._images = results, images

    @property
    def scores(self) -> pd.DataFrame:
        """Each question's text, answers and scores, by question id."""
        return self._results.scores

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json. `simulated_gaze` is there if the gaze is simulated."""
        return read_json(self._results.file("metrics.json"), dict[str, Any])

    @cached_property
    def verdict(self) -> str:
        """The text that the run ended with."""
        return read_text(self._results.file("verdict.txt"))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The content of summary.csv: each mean with its interval, by block and metric."""
        return read_csv(self._results.file("summary.csv")).set_index(["block", "metric"])

    @property
    def machine(self) -> NDArray[np.float32]:
        """[N, S, S]: the model's maps, as they were scored."""
        return self._results.maps.machine

    @property
    def human(self) -> NDArray[np.float32]:
        """[N, S, S]: the human maps, as they were scored."""
        return self._results.maps.human

    @cached_property
    def attention(self) -> dict[str, Attention]:
        """Each question's token weights, boxes and word weights, by question id."""
        ours, path = self._results.info, self._results.file("../data/attention.parquet")
        if ours.extract is None:
            raise LookupError("these results were scored from maps, so they have no tokens")
        rows, stored = read_attention(path)
        theirs = RunInfo.from_stored(stored)
        # A copy of reports/ finds the workspace's attention beside it, which may be another run's.
        has_other_settings = (ours.model, ours.extract) != (theirs.model, theirs.extract)
        if ours.attention_hash not in (None, content_hash(path)) or has_other_settings:
            raise LookupError(
                f"{path} is from another run than {self._results.name}. Load the run by its "
                "experiment's name, or run it again."
            )
        return {row.question_id: row for row in rows}

    def overlay(self, question_id: str, of: Literal["machine", "human"] = "machine") -> Image.Image:
        """One question's map over its image, or alone if the image is not at hand."""
        if question_id not in self.scores.index:
            raise KeyError(
                f"no question {question_id!r}; ids are text, such as {self.scores.index[0]!r}"
            )
        maps, row = self._results.maps, self.scores.index.get_loc(question_id)
        shown = {"machine": maps.shown_machine, "human": maps.shown_human}[of][row]
        image_id = self.scores["image_id"][question_id]
        files = find_image_files(self._images, [image_id]) if self._images else {}
        return overlay(files[image_id], shown) if files else drawing.heat(shown, (448, 448))


def load_run(name: str | Path = "workspace", images: str | Path | None = None) -> Run:
    """The last run in this folder, another study's or results' folder, or a DVC experiment.

    `images` is the folder of images, if it is not the study's own.
    """
    results, root = (
        load_results(str(name)),
        Path(name if Path(name, "params.yaml").exists() else ""),
    )
    return Run(
        results, Path(images) if images else study_images(results.info.study, root.absolute())
    )


def score(machine: ArrayLike, human: ArrayLike, size: int = 14) -> pd.DataFrame:
    """A row of scores for each pair of maps, with the centre baseline's as `centre_rho` and so on.

    Maps are [N, H, W], one [H, W], or a list of maps of any sizes. They are compared at `size`
    cells a side. An undefined score is NaN.
    """
    ours, gaze = _resized(machine, size), _resized(human, size)
    if len(ours) != len(gaze):
        raise ValueError(f"give as many machine as human maps, not {len(ours)} and {len(gaze)}")
    scores = score_pairs(ours, gaze)
    return scores.join(
        score_pairs(centre_map(size)[None], gaze).where(scores.notna()).add_prefix("centre_")
    )


def _resized(maps: Any, size: int) -> NDArray[np.float32]:
    """[N, size, size]"""
    if isinstance(maps, list | tuple) and len({np.shape(one) for one in maps}) > 1:
        return np.concatenate([_resized(one, size) for one in maps])
    values = np.asarray(maps, np.float64)
    if values.ndim not in (2, 3) or not is_picture_shaped(values.shape[-2:]):
        raise ValueError(
            f"maps of shape {values.shape} are not [N, H, W] or [H, W] of a picture; reshape a row "
            "of tokens to the image's rows and columns, such as (576,) to (24, 24)"
        )
    if (values < 0).any():
        raise ValueError("a map has negative values; give attention weights, not logits")
    return resize(values.reshape(-1, *values.shape[-2:]), size)


def overlay(image: str | Path | Image.Image, attention: ArrayLike) -> Image.Image:
    """A map [H, W] of any size over the whole image, as a picture to show or `.save`."""
    return drawing.overlay(
        image if isinstance(image, Image.Image) else load_rgb(Path(image)), attention
    )
