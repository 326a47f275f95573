"""A weight for each of a model's tokens: targets from human maps or controls, and a user's priors.

Priors are `by_question/` or `by_image/` maps, and `words/<question id>.npy`.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.baselines import centre_map, swap_between_images
from hvna.analysis.words import dwell_per_word
from hvna.data.edges import edge_maps
from hvna.data.features.convert import sizes_in_features
from hvna.data.features.settings import FeatureSettings
from hvna.data.features.store import Stores
from hvna.data.gaze.formats import open_gaze, read_gaze
from hvna.data.gaze.map_files import MapFolder, read_map, read_npy
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Gaze
from hvna.data.images import describe_images, find_image_files, image_id_of, match_images
from hvna.io import InputError, find_files, progress, some
from hvna.maps.render import pooled_on
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import MapArray, Maps
from hvna.metrics.maps import cc
from hvna.store import Metadata

# Cells a side of the maps that are pooled. It is not `remap.size`, so that scoring never retrains.
MAP_SIZE = 56
# Two viewers' maps of one question do not come near this; a saved copy of one map does.
_SAME_MAP = 0.995

Floats32 = NDArray[np.float32]


def read_target_gaze(
    questions: pd.DataFrame,
    known: pd.DataFrame,
    raw: Callable[[str], Path],
    gaze: GazeSettings,
    features: FeatureSettings,
) -> Gaze:
    """At `MAP_SIZE`. `known` are all of the study's questions, and `raw` gives its folders."""
    if questions.empty:
        return Gaze(Maps([], np.zeros((0, MAP_SIZE, MAP_SIZE), np.float32)))
    folder, sizes = raw("images"), partial(sizes_in_features, raw("features"), features)
    images = partial(describe_images, folder, feature_sizes=sizes)
    source = open_gaze(raw("gaze"), gaze, known)
    return read_gaze(source, gaze, questions, folder, images, MAP_SIZE, ResizeSettings(size=2))


def on_tokens(
    maps: Iterable[Floats32], image_ids: "pd.Series[str]", stores: Stores
) -> list[Floats32]:
    """Each map on its image's regions, then cells. With no `stores`, on the map's own cells."""
    if not stores:
        return [np.asarray(one / (one.sum() or 1), np.float32).ravel() for one in maps]
    for store in stores.values():
        store.require(image_ids.unique())
    kinds = [stores[kind] for kind in ("region", "grid") if kind in stores]
    return [
        pooled_on(one, np.concatenate([store.of_image(image_id).boxes for store in kinds]))
        for image_id, one in progress(zip(image_ids, maps, strict=True), "Pooling", len(image_ids))
    ]


def make_targets(
    questions: pd.DataFrame, gaze: Gaze, stores: Stores, target: str, images: Path = Path()
) -> tuple[pd.DataFrame, Metadata]:
    """The usable `questions` with their `tokens` and `words`. `gaze` is in the same order.

    A model with no `stores` is a pretrained one, which needs no answers as it has its own.
    """
    maps = gaze.maps.values
    answered = (questions["answers"].map(len).to_numpy() > 0) | (not stores)
    human = on_tokens(maps, questions["image_id"], stores)
    # The human map decides, so that a control supervises the same questions.
    seen = np.array([weights.any() for weights in human])
    rows = np.flatnonzero(answered & seen)
    if not len(rows):
        raise InputError(
            f"none of the {len(questions):,} questions for supervision has both an answer and a "
            "map that is not empty. Check the study's gaze and answers."
        )
    usable, tokens = questions.iloc[rows], [human[row] for row in rows]
    if target != "human":
        control = _control_maps(target, maps, rows, usable["image_id"].to_numpy(), images)
        tokens = on_tokens(control, usable["image_id"], stores)
    words = dwell_per_word(usable, gaze.words if target == "human" else None)
    table = usable.reset_index(drop=True).join(pd.DataFrame({"tokens": tokens, "words": words}))
    table = table[[weights.any() for weights in tokens]].reset_index(drop=True)
    lacking = "questions_alone_on_their_image" if target == "other_question" else "empty_maps"
    left_out = Counter(
        empty_maps=int((~seen).sum()), questions_without_answer=int((seen & ~answered).sum())
    )
    left_out[lacking] += len(usable) - len(table)
    simulated = gaze.maps.metadata.get("simulated", False)
    return table, {"simulated": simulated, "left_out": dict(left_out)}


def _control_maps(
    target: str, maps: MapArray, rows: NDArray[np.intp], image_ids: NDArray[Any], folder: Path
) -> Iterable[Floats32]:
    """For these `rows` of the human `maps`, which are of these images."""
    if target == "centre":
        return [centre_map(maps.shape[1]).astype(np.float32)] * len(rows)
    if target == "shuffled":
        return (maps[row] for row in rows[_from_other_images(image_ids)])
    if target == "edges":
        files = find_image_files(folder, image_ids)
        edges = edge_maps(files, image_ids)
        if (missing := set(image_ids) - files.keys()) or edges is None:
            raise InputError(
                f"supervision.target=edges needs image {some(sorted(missing))} in {folder}. Add it."
            )
        return edges(slice(None))
    donors = np.arange(len(rows))
    for places in pd.Series(image_ids).groupby(image_ids).indices.values():
        donors[places] = np.roll(places, 1)
    if not (has_other := donors != np.arange(len(rows))).any():
        raise InputError(
            "supervision.target=other_question needs gaze for two questions on one image. Use "
            "another control."
        )
    return (maps[row] * is_other for row, is_other in zip(rows[donors], has_other, strict=True))


def _from_other_images(images: NDArray[np.object_]) -> NDArray[np.intp]:
    """For each question, one on another image. Each is used once unless an image has most."""
    if (images == images[0]).all():
        raise InputError("supervision.target=shuffled needs gaze on two or more images. Add some.")
    donors, receivers = swap_between_images(images)
    first_other = np.flatnonzero(images != images[0])[0]
    chosen = np.where(images == images[0], first_other, 0)
    served, first = np.unique(receivers, return_index=True)
    chosen[served] = donors[first]
    return chosen


def find_priors(folder: Path, questions: pd.DataFrame) -> tuple[list[Path], list[Path]]:
    """Each question's map, and its word weights. Either list is empty if that kind is absent."""
    by_question, by_image, words = (folder / name for name in ("by_question", "by_image", "words"))
    ids, maps, weights = questions["question_id"].tolist(), [], []
    if by_question.is_dir() and by_image.is_dir():
        raise InputError(f"{folder} has both by_question/ and by_image/. Keep one.")
    if by_question.is_dir():
        files = {name: one[""] for name, one in MapFolder(by_question).files.items()}
        maps = _each(files, ids, by_question, "question")
    elif by_image.is_dir():
        files = {image_id_of(name): one[""] for name, one in MapFolder(by_image).files.items()}
        matched = match_images(questions["image_id"].unique(), files)
        files = {image_id: files[name] for image_id, name in matched.items()}
        maps = _each(files, questions["image_id"].tolist(), by_image, "image")
    if words.is_dir():
        files = {path.stem: path for path in find_files(words, "*.npy")}
        weights = _each(files, ids, words, "question")
    if not maps and not weights:
        raise InputError(
            f"prior.path: {folder} has no folder by_question, by_image or words. "
            "See docs/supervision.md."
        )
    return maps, weights


def _each(files: dict[str, Path], names: list[str], folder: Path, what: str) -> list[Path]:
    if missing := sorted(set(names) - files.keys()):
        raise InputError(
            f"{folder} has no prior for {what} {some(missing)}. The model needs one for all that "
            "it trains on and answers."
        )
    return [files[name] for name in names]


def read_priors(
    folder: Path, questions: pd.DataFrame, stores: Stores, scored: Maps
) -> tuple[pd.DataFrame, Metadata]:
    """`question_id`, `tokens` and `words`. `scored` is the gaze that no prior may be a copy of."""
    maps, weights = find_priors(folder, questions)
    gaze = dict(zip(scored.question_ids, scored.values, strict=True))

    def read(question_id: str, path: Path) -> Floats32:
        prior = resize(read_map(path)[None], MAP_SIZE)
        if question_id in gaze and cc(prior, gaze[question_id][None])[0] > _SAME_MAP:
            raise InputError(
                f"{path} is the gaze that question {question_id} is scored against, so the model "
                "would be shown the answer. Give a saliency model's maps."
            )
        return np.asarray(prior[0])

    flat = [np.ones((1, 1), np.float32)] * len(questions)
    images = map(read, questions["question_id"], maps) if maps else flat
    tokens = on_tokens(images, questions["image_id"], stores)
    counts = [len(text.split()) for text in questions["question"]]
    words = (
        list(map(_read_words, weights, counts))
        if weights
        else [np.ones(count, np.float32) for count in counts]
    )
    empty = sum(not (one.any() and other.any()) for one, other in zip(tokens, words, strict=True))
    table = pd.DataFrame(
        {"question_id": questions["question_id"], "tokens": tokens, "words": words}
    )
    return table, {"image": bool(maps), "words": bool(weights), "empty": empty}


def _read_words(path: Path, count: int) -> Floats32:
    weights = read_npy(path, 1).astype(np.float64)
    if len(weights) != count or not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError(
            f"{path} needs {count} weights of 0 or more: one for each word of its question, split "
            f"at white space. It has {some(weights.round(3), 20)}."
        )
    return np.asarray(weights / (weights.sum() or 1), np.float32)
