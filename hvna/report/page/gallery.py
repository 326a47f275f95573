"""The gallery: a card for every question, with as many pictures as a page can carry."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from hvna.data.images import find_image_files, load_rgb
from hvna.maps.resize import resize
from hvna.metrics import PER_QUESTION, Metric
from hvna.report.drawing import DIMMED, HEAT

MAX_IMAGES = 240
_IMAGE_BYTES, _MAP_BYTES = 9_000_000, 4_000_000  # for all together; base64 adds a third
_LONGEST_SIDE = 1100


@dataclass
class Gallery:
    maps: Mapping[str, NDArray[np.uint8]]
    """[N, S, S] in the cards' order, by title. The gaze comes first."""
    scores: dict[str, str]
    """Each score that a card shows, and its name for people."""
    sorts: dict[str, str]
    """From `KEY 1` or `KEY -1`, for a score's lowest or highest first, to what that order means."""
    shows_mask: bool = False
    cards: list[dict[str, Any]] = field(default_factory=list)
    files: Mapping[str, Path] = field(default_factory=dict)  # by image id
    pictured: dict[str, int] = field(default_factory=dict)  # the images in the page, numbered

    def choose_pictures(
        self, folder: Path | None, image_ids: "pd.Series[str]", ranking: "pd.Series[float]"
    ) -> None:
        """From both ends of the `ranking` inwards, which is what the sorts show first."""
        self.files = find_image_files(folder, image_ids.unique()) if folder else {}
        ranks = ranking.rank(method="first")
        order = (ranks - ranks.mean()).abs().sort_values(ascending=False, kind="stable").index
        wanted = [name for name in image_ids[order].unique() if name in self.files]
        self.pictured = {name: number for number, name in enumerate(wanted[:MAX_IMAGES])}

    def add(self, question: "pd.Series[Any]", scores: Mapping[str, float], **more: Any) -> None:
        keys = ("question", "type", "answer", "aspect")
        card = {key: question[key] for key in keys if pd.notna(question.get(key))}
        if (image_id := question["image_id"]) in self.pictured:
            card["image"] = self.pictured[image_id]
        elif image_id in self.files:
            card["file"] = self.files[image_id].name
        defined = {key: float(f"{value:.5g}") for key, value in scores.items() if pd.notna(value)}
        self.cards.append({"id": question.name, "scores": defined} | card | more)

    def content(self) -> dict[str, Any]:
        """What the page's script draws."""
        side = next(iter(self.maps.values())).shape[1]
        while side > 7 and len(self.maps) * len(self.cards) * side**2 > _MAP_BYTES:
            side //= 2
        limit = _IMAGE_BYTES // max(1, len(self.pictured))
        return {
            "cards": self.cards,
            "scores": list(self.scores.items()),
            "side": side,
            "maps": [[title, _base64(_coarser(one, side))] for title, one in self.maps.items()],
            "images": [_picture(self.files[name], limit) for name in self.pictured],
            "palette": HEAT(np.arange(256), bytes=True)[:, :3].tolist(),
            "dimmed": DIMMED if self.shows_mask else None,
        }


def ranking_metric(*tables: pd.DataFrame) -> Metric:
    """Information gain or, where a run has none, the first main metric that all of them have."""
    defined = [set(table.dropna(axis=1, how="all")) for table in tables]
    return next(one for one in PER_QUESTION if all(one.name in names for names in defined))


def by_agreement(key: str, name: str, metric: Metric) -> dict[str, str]:
    """A score's two sorts."""
    best = -1 if metric.higher_is_better else 1
    return {
        f"{key} {best}": f"Closest to the gaze first, by {name}",
        f"{key} {-best}": f"Furthest from the gaze first, by {name}",
    }


def answer_of(name: str, question: "pd.Series[Any]") -> dict[str, str]:
    accuracy = question.get("accuracy")
    mark = "" if accuracy is None or pd.isna(accuracy) else "right" if accuracy >= 0.5 else "wrong"
    return {"by": name, "text": question["prediction"], "mark": mark}


def word_shares(question: str, weights: Sequence[float]) -> list[tuple[str, float]]:
    shares = (np.asarray(weights, float) / max(weights)).round(2).tolist()
    return list(zip(question.split(), shares, strict=True))


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{_base64(content)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _coarser(maps: NDArray[np.uint8], side: int) -> bytes:
    if side < maps.shape[1]:
        small = resize(maps, side)
        maps = (255 * small / small.max((1, 2), keepdims=True).clip(1)).round().astype(np.uint8)
    return maps.tobytes()


def _picture(path: Path, limit: int) -> dict[str, Any]:
    """A JPEG of at most `limit` bytes."""
    image = load_rgb(path)
    aspect = image.width / image.height
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    while True:
        image.save(buffer := io.BytesIO(), "jpeg", quality=80)
        if (size := buffer.tell()) <= limit:
            return {"url": data_url(buffer.getvalue(), "jpeg"), "aspect": aspect}
        scale = 0.95 * (limit / size) ** 0.5
        image = image.resize((1 + int(image.width * scale), 1 + int(image.height * scale)))
