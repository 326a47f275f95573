"""Each question's scores: the model's, its baselines' and the human ceiling's.

A block is a frame with one row per question and one column per metric.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.baselines import Pairs, centre_map
from hvna.analysis.gaze_grid import cells_of
from hvna.analysis.information import Calibrated, Gain, Information
from hvna.analysis.readout import Readout
from hvna.maps.parallel import in_blocks
from hvna.maps.store import MapArray, ReadRows
from hvna.metrics import BEYOND_EDGES, INFORMATION_GAIN, IOU, METRICS
from hvna.metrics.fixations import NAMES, Fixated, RankedMap
from hvna.metrics.maps import Cells, Floats, iou, ratio

Blocks = dict[str, pd.DataFrame]
Values = NDArray[np.float32]  # [N, S, S]

_ON_MAPS = {one.name: one.function for one in METRICS if one.needs == "maps" and one.function}
_CELLS_AT_ONCE = 2**16
_FINE_AT_ONCE = 128  # maps

GAIN = INFORMATION_GAIN.name
# A baseline's column of the model's gain minus its own, with both calibrated on the same questions.
PAIRED = "paired"


def score_pairs(
    machine: NDArray[Any],
    human: NDArray[Any],
    pairs: Pairs | None = None,
    names: Sequence[str] = tuple(_ON_MAPS),
) -> pd.DataFrame:
    """One row per pair. By default each human map meets its own machine map, or the only one."""
    if pairs is None:
        rows = np.arange(len(human))
        pairs = np.stack([rows * (len(machine) > 1), rows])
    scores = np.empty((pairs.shape[1], len(names)))

    def score_block(rows: slice) -> None:
        ours, theirs = Cells(machine[pairs[0, rows]]), Cells(human[pairs[1, rows]])
        scores[rows] = _score(ours, theirs, names)

    in_blocks(score_block, len(scores), _maps_at_once(human))
    return pd.DataFrame(scores, columns=list(names))


def per_question(scores: pd.DataFrame, questions: NDArray[np.intp], count: int) -> pd.DataFrame:
    return scores.groupby(questions).mean().reindex(range(count))


def score_maps(
    machine: Values, human: Values, swaps: dict[str, Pairs], baselines: dict[str, Values]
) -> Blocks:
    """Against each question's pooled human map."""
    centre = centre_map(human.shape[1])[None]
    maps: dict[str, NDArray[Any]] = {"image": machine, "centre": centre, **baselines}
    blocks = {name: score_pairs(values, human) for name, values in maps.items()}
    for name, pairs in swaps.items():
        blocks[name] = per_question(score_pairs(machine, human, pairs), pairs[1], len(human))
    return blocks


def score_overlap(
    machine: NDArray[Any], human: Values, thresholds: Sequence[float]
) -> pd.DataFrame:
    """IoU at each threshold, named in percent as `iou_10`, and their mean as `iou`."""
    ours, theirs = Cells(np.broadcast_to(machine, human.shape)), Cells(human)
    table = pd.DataFrame(
        {f"{IOU.name}_{100 * t:g}": iou(ours, theirs, t) for t in sorted(thresholds)}
    )
    return table.assign(iou=table.mean(axis=1))


def score_slices(
    machine: Values, slices: MapArray, rows: NDArray[np.intp], questions: NDArray[np.intp]
) -> Blocks:
    """The model and the centre against these `rows` of `slices`; `questions` says whose each is."""
    scores = np.empty((2, len(rows), len(_ON_MAPS)))

    def score_block(part: slice) -> None:
        scores[:, part] = _against(machine, questions[part], Cells(slices[rows[part]]))

    in_blocks(score_block, len(rows), _maps_at_once(machine))
    return _as_blocks(("image", "centre"), scores)


def score_viewers(
    machine: Values, slices: MapArray, rows: NDArray[np.intp], questions: NDArray[np.intp]
) -> Blocks:
    """As `score_slices`, for single viewers, with a mean for each question.

    All three blocks cover the same viewers, so that they compare.
    """
    rows_of, means = (
        _split(rows, questions, len(machine)),
        np.empty((3, len(machine), len(_ON_MAPS))),
    )

    def score_block(block: slice) -> None:
        counts = np.array([len(viewers) for viewers in rows_of[block]])
        maps, owners = slices[np.concatenate(rows_of[block])], np.arange(len(counts)).repeat(counts)
        others = np.zeros_like(maps)
        for start, end in pairwise([0, *counts.cumsum()]):
            # Summed afresh: the total minus a viewer would leave rounding noise in the tails.
            others[start:end] = np.tensordot(1 - np.eye(end - start), maps[start:end], 1)
        viewers = Cells(maps)
        scores = np.array(
            [*_against(machine[block], owners, viewers), _score(Cells(others), viewers)]
        )
        scores[:, np.isnan(scores[0] + scores[2])] = np.nan
        is_own = np.arange(len(counts))[:, None] == owners  # [questions, viewers]
        means[:, block] = ratio(is_own @ np.nan_to_num(scores), is_own @ (1.0 - np.isnan(scores)))

    in_blocks(
        score_block,
        len(machine),
        1 + _maps_at_once(machine) * len(machine) // (len(rows) + len(machine)),
    )
    return _as_blocks(("viewer_model", "viewer_centre", "viewer_human"), means)


def _against(machine: Values, owners: NDArray[np.intp], human: Cells) -> list[Floats]:
    """The scores of `machine[owners]` and of the centre. Each map is ranked only once."""
    distinct, places = np.unique(owners, return_inverse=True)
    centre = Cells(centre_map(machine.shape[1])[None])
    maps = Cells(machine[distinct]).take(places), centre.take(np.zeros_like(places))
    return [_score(ours, human) for ours in maps]


def _score(machine: Cells, human: Cells, names: Iterable[str] = _ON_MAPS) -> Floats:
    """[N, metrics]"""
    return np.transpose([_ON_MAPS[name](machine, human) for name in names])


def _as_blocks(names: Sequence[str], scores: Floats) -> Blocks:
    tables = (pd.DataFrame(values, columns=list(_ON_MAPS)) for values in scores)
    return dict(zip(names, tables, strict=True))


def _maps_at_once(maps: NDArray[Any]) -> int:
    return 1 + _CELLS_AT_ONCE // int(np.prod(maps.shape[1:]))


def score_fixations(
    machine: ReadRows,
    baselines: dict[str, ReadRows],
    points: Floats,
    questions: NDArray[np.intp],
    images: NDArray[Any],
    swaps: dict[str, Pairs],
) -> Blocks:
    """On the unresized maps, which are all of one size. `images` [N] is each question's image.

    `points` [T, 2] are the fixations as fractions of the image; `questions` [T] says whose.
    """
    size, count, groups = machine(slice(1)).shape[1], len(images), pd.factorize(images)[0]
    cells = cells_of(points, size)
    everyone = np.bincount(cells, minlength=size**2)
    own = list(map(Fixated, _split(cells, questions, count)))
    on_image = list(map(Fixated, _split(cells, groups[questions], int(groups.max()) + 1)))

    def scores(values: NDArray[Any], targets: NDArray[np.intp]) -> Floats:
        asked = [own[at] for at in targets], [on_image[at] for at in groups[targets]]
        return RankedMap(values.ravel(), everyone).score(*asked)

    # Sorting a map is the cost, so each of the model's is sorted once for all whom it is given to.
    rows = np.arange(count)
    given = {"image": np.stack([rows, rows])} | swaps
    donors, receivers = np.concatenate(list(given.values()), axis=1)
    pairs_of = _split(np.arange(len(donors)), donors, count)
    of_model = np.empty((len(donors), len(NAMES)))
    found = {name: np.empty((count, len(NAMES))) for name in (*baselines, "centre")}

    def score_block(block: slice) -> None:
        for row, values in zip(rows[block], machine(block), strict=True):
            of_model[pairs_of[row]] = scores(values, receivers[pairs_of[row]])
        for name, read in baselines.items():
            for row, values in zip(rows[block], read(block), strict=True):
                found[name][[row]] = scores(values, rows[[row]])
        found["centre"][block] = scores(centre_map(size), rows[block])

    in_blocks(score_block, count, _FINE_AT_ONCE)
    blocks = {name: pd.DataFrame(values, columns=list(NAMES)) for name, values in found.items()}
    parts = np.split(of_model, np.cumsum([pairs.shape[1] for pairs in given.values()])[:-1])
    for (name, pairs), values in zip(given.items(), parts, strict=True):
        blocks[name] = per_question(pd.DataFrame(values, columns=list(NAMES)), pairs[1], count)
    return blocks


def _split(values: NDArray[Any], owners: NDArray[np.intp], count: int) -> list[NDArray[Any]]:
    ends = np.bincount(owners, minlength=count).cumsum()
    return np.split(values[np.argsort(owners, kind="stable")], ends[:-1])


def score_gains(
    information: Information,
    machine: ReadRows | Readout,
    swaps: Mapping[str, Pairs],
    baselines: Mapping[str, ReadRows],
) -> tuple[Blocks, Gain]:
    """A block for the model and for each swap and baseline; and the model's own gain."""
    model = machine if isinstance(machine, Readout) else Calibrated(information, machine)
    own = model.gain(usable := model.usable())
    others = {
        name: model.swapped_gain(pairs[:, usable[pairs].all(0)]) for name, pairs in swaps.items()
    }
    for name, maps in baselines.items():
        others[name] = information.gain([maps], usable & information.usable([maps]))

    columns: dict[str, dict[str, Any]] = {"image": {GAIN: own.bits}}
    for name, other in others.items():
        # A fit on more questions is a better one, which must not pass for a better map.
        shared = np.isfinite(other.bits)
        ours = own if (shared == usable).all() else model.gain(shared)
        columns[name] = {GAIN: other.bits, PAIRED: ours.bits - other.bits}
        if name == "edges":
            columns["image"][BEYOND_EDGES.name] = model.beyond(baselines[name], shared, ours, other)
    return {name: pd.DataFrame(block) for name, block in columns.items()}, own
