"""Everything that a run's maps can be scored on, as one table of questions and one of slices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hvna.analysis.areas import score_areas
from hvna.analysis.baselines import (
    Pairs,
    centre_map,
    gaze_on_other_images,
    swap_between_images,
    swap_within_images,
    swap_within_wordings,
)
from hvna.analysis.gaze_grid import gaze_grid, rows_of
from hvna.analysis.information import Information
from hvna.analysis.likeness import alike, find_sink, unseen_gaze, varies
from hvna.analysis.readout import Readout
from hvna.analysis.run_info import CalibrationInfo, Counts
from hvna.analysis.scoring import (
    GAIN,
    Blocks,
    Values,
    score_fixations,
    score_gains,
    score_maps,
    score_overlap,
    score_slices,
    score_viewers,
)
from hvna.analysis.settings import ScoreSettings
from hvna.analysis.words import dwell_per_word, score_words
from hvna.attention import Attention, read_attention
from hvna.data.edges import edge_maps
from hvna.data.images import find_image_files
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import GRID, Maps, ReadRows, Slices, in_chunks
from hvna.store import Metadata, read_frame

# Each block that is read beside another, and the model's block that it belongs with.
BASELINES = {
    **dict.fromkeys(("ceiling", "edges", "centre", "others", "uniform"), "image"),
    **dict.fromkeys(("swapped", "swapped_image", "swapped_question"), "image"),
    **dict.fromkeys(("viewer_centre", "viewer_human"), "viewer_model"),
    **dict.fromkeys(("people", "centre_bias"), "image"),
    "word_length": "text",
    "alike_human": "alike_model",
}
SCORED_COLUMNS = ["question_id", "viewer", "x", "y"]  # of fixations


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Maps and attention are in the order of `questions`."""

    questions: pd.DataFrame  # question_id, image_id, and whatever else is known of each
    machine: Values
    human: Values
    uniform: Values | None = None  # equal weights on the model's own tokens
    fine: Mapping[str, ReadRows]  # the same maps before resizing: `image`, `human` and `uniform`
    resizing: ResizeSettings = field(default_factory=ResizeSettings)
    edges: ReadRows | None = None
    slices: Slices | None = None
    viewer_maps: Slices | None = None
    fixations: pd.DataFrame | None = None
    attention: Sequence[Attention] = ()
    reading: pd.DataFrame | None = None
    areas: pd.DataFrame | None = None
    readout: Readout | None = None  # which then made the model's maps


@dataclass(frozen=True)
class Scores:
    questions: pd.DataFrame
    blocks: pd.DataFrame  # a row per question; columns are (block, metric)
    slices: pd.DataFrame  # likewise, with a row per slice, indexed by (by, group, image_id)
    left_out: dict[str, int]
    sink: dict[str, float | str]  # empty if the model has none
    counts: Counts
    calibration: CalibrationInfo

    def count(self, block: str) -> int:
        """The questions that have any of the block's scores."""
        return int(self.blocks.loc[:, [block]].notna().any(axis=1).sum())


def evaluate(evidence: Evidence, params: ScoreSettings | None = None) -> Scores:
    questions = evidence.questions.reset_index(drop=True)
    images = questions["image_id"].to_numpy()
    swaps = swaps_of(questions)
    blocks = _score_pooled(evidence, swaps, params or ScoreSettings())

    information = _information(evidence)
    gains, calibration = score_information(information, evidence, swaps)
    for name, columns in gains.items():
        blocks[name] = pd.concat([columns, blocks.get(name)], axis=1)
    questions["viewers"] = information.gaze.viewers
    if (areas := evidence.areas) is not None:
        maps = evidence.fine["image"], evidence.fine["human"]
        in_areas = score_areas(areas, questions, *maps, evidence.fixations, information)
        blocks |= in_areas | {"image": blocks["image"].join(in_areas["image"])}

    for name, values in (("alike_model", evidence.machine), ("alike_human", evidence.human)):
        blocks[name] = alike(values, swaps["swapped_question"])
    if evidence.attention:
        sizes = (row.image_size for row in evidence.attention)
        questions["aspect"] = [size[0] / size[1] if size else np.nan for size in sizes]
        questions["word_weights"] = pd.Series([row.word_weights for row in evidence.attention])
        if (unseen := unseen_gaze(evidence.attention, evidence.fine["human"])).any():
            questions["unseen_gaze"] = unseen
        if any(flags := [row.repeats_neutral for row in evidence.attention]):
            questions["repeats_neutral"] = flags
    slices, left_out = pd.DataFrame(), dict[str, int]()
    if evidence.slices is not None:
        of_viewers, slices = _score_parts(evidence.machine, evidence.slices, questions)
        blocks |= of_viewers
    if evidence.reading is not None:
        words, left_out = score_words(evidence.attention, evidence.reading, images)
        blocks |= words
        questions["word_dwell"] = pd.Series(dwell_per_word(questions, evidence.reading))
    scored = blocks["image"].notna().any(axis=1).to_numpy()
    if "edges" in blocks:
        left_out["questions_without_edges"] = int(blocks["edges"][scored].isna().all(axis=1).sum())
    if areas is not None:
        left_out["questions_without_areas"] = len(questions) - areas["question_id"].nunique()
    counts = _counts(questions[scored], evidence)
    sink = find_sink(evidence.machine, evidence.human, images)
    return Scores(questions, _side_by_side(blocks), slices, left_out, sink, counts, calibration)


def _information(evidence: Evidence) -> Information:
    questions = evidence.questions
    gaze = gaze_grid(questions, evidence.fine["human"], evidence.fixations, evidence.viewer_maps)
    return Information(gaze, questions["image_id"].to_numpy())


def with_readout(evidence: Evidence) -> Evidence:
    """If the attention has every head, the model's maps become those fitted from them."""
    if not evidence.attention or evidence.attention[0].heads is None:
        return evidence
    readout = Readout(_information(evidence), evidence.attention)
    fine = readout.maps(evidence.fine["image"](slice(1)).shape[1])
    machine = resize(fine, evidence.resizing.size, evidence.resizing.method)
    maps = {**evidence.fine, "image": fine.__getitem__}
    return replace(evidence, machine=machine, fine=maps, readout=readout)


def swaps_of(questions: pd.DataFrame) -> dict[str, Pairs]:
    images = questions["image_id"].to_numpy()
    swaps = {"swapped": swap_between_images(images), "swapped_question": swap_within_images(images)}
    if "question" in questions:
        swaps["swapped_image"] = swap_within_wordings(images, questions["question"])
    return swaps


def _score_pooled(evidence: Evidence, swaps: dict[str, Pairs], params: ScoreSettings) -> Blocks:
    """The metrics that take each map as it is, against all viewers together."""
    questions, human, edges = evidence.questions, evidence.human, evidence.edges
    images, size = questions["image_id"].to_numpy(), human.shape[1]
    fine_size = evidence.fine["image"](slice(1)).shape[1]
    baselines = {"others": gaze_on_other_images(human.__getitem__, images)(slice(None))}
    fine = {"others": gaze_on_other_images(evidence.fine["human"], images)}
    if evidence.uniform is not None:
        baselines["uniform"], fine["uniform"] = evidence.uniform, evidence.fine["uniform"]
    if edges is not None:
        parts = in_chunks(np.arange(len(human)))
        baselines["edges"] = np.concatenate(
            [resize(edges(part), size, evidence.resizing.method) for part in parts]
        )
        fine["edges"] = lambda rows: resize(edges(rows), fine_size)
    blocks = score_maps(evidence.machine, human, swaps, baselines)
    for name, maps in (("image", evidence.machine), ("centre", centre_map(size))):
        blocks[name] = blocks[name].join(score_overlap(maps, human, params.iou_thresholds))
    if (fixations := evidence.fixations) is None:
        return blocks
    points, owners = fixations[["x", "y"]].to_numpy(), rows_of(fixations, questions)
    at_fixations = score_fixations(evidence.fine["image"], fine, points, owners, images, swaps)
    return {name: block.join(at_fixations[name]) for name, block in blocks.items()}


def score_information(
    information: Information, evidence: Evidence, swaps: dict[str, Pairs]
) -> tuple[Blocks, CalibrationInfo]:
    """The verdict's measures, and the model's calibration as medians over the folds."""
    shape, uniform = (len(evidence.human), GRID, GRID), evidence.uniform
    centre = np.broadcast_to(centre_map(GRID).astype(np.float32), shape)
    baselines: dict[str, ReadRows] = {"centre": centre.__getitem__}
    if uniform is not None and varies(uniform).any():
        baselines["uniform"] = evidence.fine["uniform"]  # on a plain grid it is flat
    if evidence.edges is not None:
        baselines["edges"] = evidence.edges
    blocks, own = score_gains(
        information, evidence.readout or evidence.fine["image"], swaps, baselines
    )
    blocks["ceiling"] = pd.DataFrame({GAIN: information.ceiling()})
    return blocks, CalibrationInfo.model_validate(own.medians())


def _score_parts(
    machine: Values, slices: Slices, questions: pd.DataFrame
) -> tuple[Blocks, pd.DataFrame]:
    """The blocks against single viewers, and the table of the other slices."""
    is_viewer = (slices.labels["by"] == "viewer").to_numpy()
    rows, owners = np.flatnonzero(~is_viewer), rows_of(slices.labels, questions)
    table = _side_by_side(score_slices(machine, slices.values, rows, owners[rows]))
    images = questions["image_id"].to_numpy()[owners[rows]]
    labels = slices.labels[["by", "group"]].iloc[rows].assign(image_id=images)
    table.index = pd.MultiIndex.from_frame(labels)
    rows = np.flatnonzero(is_viewer)
    return score_viewers(machine, slices.values, rows, owners[rows]), table


def _counts(scored: pd.DataFrame, evidence: Evidence) -> Counts:
    counts: dict[str, float] = {"questions": len(scored), "images": scored["image_id"].nunique()}
    if scored["viewers"].any():
        counts["median_viewers"] = float(scored["viewers"].clip(lower=1).median())
    if (fixations := evidence.fixations) is not None:
        viewers = fixations["viewer"][fixations["question_id"].isin(scored["question_id"])]
        counts |= {"viewers": viewers.nunique(), "fixations": len(viewers)}
    return Counts.model_validate(counts)


def _side_by_side(blocks: Blocks) -> pd.DataFrame:
    """A baseline keeps a score only where the model has one."""
    masked = {}
    for name, block in blocks.items():
        has_score = blocks[BASELINES.get(name, name)].notna()
        masked[name] = block.where(has_score.reindex(columns=block.columns, fill_value=True))
    return pd.concat(masked, axis=1, names=["block", "metric"])


def load_evidence(
    scored: pd.DataFrame, attention: Path, remapped: Path, resized: Path, gaze: Path, images: Path
) -> tuple[Evidence, Metadata, Metadata]:
    """With how the model's maps were made, and how the human ones were."""
    machine, uniform, human = (
        Maps.load(resized / f"{name}.npz") for name in ("machine", "uniform", "human")
    )
    tables = {path.stem: read_frame(path, path.stem) for path in gaze.glob("*.parquet")}
    parts = {path.stem: Slices.load(path) for path in gaze.glob("*.npz") if path.stem != "maps"}
    fine = {
        "image": remapped / "machine.npz",
        "uniform": remapped / "uniform.npz",
        "human": gaze / "maps.npz",
    }
    image_ids = scored["image_id"].to_numpy()
    evidence = Evidence(
        questions=scored,
        machine=machine.values[:],
        uniform=uniform.values[:],
        human=human.values[:],
        fine={name: Maps.load(path).values.__getitem__ for name, path in fine.items()},
        resizing=ResizeSettings(**machine.metadata["resize"]),
        edges=edge_maps(find_image_files(images, image_ids), image_ids),
        slices=parts.get("slices"),
        viewer_maps=parts.get("viewer_maps"),
        fixations=tables.get("fixations"),
        attention=read_attention(attention)[0],
        reading=tables.get("words"),
        areas=tables.get("areas"),
    )
    return with_readout(evidence), machine.metadata, human.metadata
