"""The gallery: which questions it holds, and their pictures as data URLs."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from hvna.data.images import find_image_files, load_rgb
from hvna.metrics import PER_QUESTION, Metric
from hvna.report.drawing import DIMMED, HEAT

MAX_QUESTIONS = 240
_IMAGE_BYTES = 7_000_000  # for all images together; base64 adds a third
_LONGEST_SIDE = 800


@dataclass
class Gallery:
    note: str
    sorts: dict[str, str]  # each score that a card has, and its name for people
    cards: list[dict[str, Any]] = field(default_factory=list)
    images: dict[str, Image.Image] = field(default_factory=dict)  # by image id

    def add(self, question: "pd.Series[Any]", panels: list[dict[str, Any]], **more: Any) -> None:
        known = {key: question[key] for key in ("question", "type") if pd.notna(question.get(key))}
        image = self.images.get(question["image_id"])
        place = list(self.images).index(question["image_id"]) if image else None
        shape = {
            "image": place,
            "aspect": image.width / image.height if image else _aspect(question),
        }
        self.cards.append({"id": question.name, "panels": panels} | known | shape | more)

    def image_urls(self) -> list[str]:
        return [_jpeg(image, _IMAGE_BYTES // len(self.images)) for image in self.images.values()]


def ranking_metric(*tables: pd.DataFrame) -> Metric:
    """Information gain or, where a run has none, the first main metric that all of them have."""
    defined = [set(table.dropna(axis=1, how="all")) for table in tables]
    return next(one for one in PER_QUESTION if all(one.name in names for names in defined))


def choose(ranking: "pd.Series[float]", ends: str) -> tuple[pd.Index, str]:
    """The questions to show, highest first, and a sentence that says which they are."""
    order = ranking.sort_values(ascending=False, kind="stable").index
    if len(order) <= MAX_QUESTIONS:
        return order, f"All {len(order):,} questions." if len(order) > 1 else "One question."
    each, defined = MAX_QUESTIONS // 4, int(ranking.count())
    extremes = np.unique(np.r_[:each, max(0, defined - each) : defined])
    others = np.setdiff1d(np.arange(len(order)), extremes)
    sample = np.random.default_rng(0).choice(others, MAX_QUESTIONS - len(extremes), replace=False)
    note = (
        f"{MAX_QUESTIONS} of the {len(order):,} questions: the {each} {ends}, and a seeded sample "
        "of the rest. Search and filters cover these only."
    )
    return order[np.sort(np.r_[extremes, sample])], note


def load_thumbnails(folder: Path | None, image_ids: "pd.Series[str]") -> dict[str, Image.Image]:
    files: Mapping[str, Path] = find_image_files(folder, image_ids.unique()) if folder else {}
    images = {}
    for image_id, path in files.items():
        images[image_id] = load_rgb(path)
        images[image_id].thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    return images


def panel(title: str, shown: NDArray[np.uint8] | None = None, kind: str = "heat") -> dict[str, Any]:
    """A map to lay over the card's image, as `heat` or as a `mask`; or the image alone."""
    if shown is None:
        return {"title": title, "kind": "plain"}
    picture = Image.fromarray(
        shown if kind == "heat" else (255 * DIMMED + (1 - DIMMED) * shown).astype(np.uint8)
    )
    if kind == "heat":
        picture.putpalette(HEAT(np.arange(256), bytes=True)[:, :3].tobytes())
    return {"title": title, "kind": kind, "url": data_url(_encode(picture, "png"), "png")}


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _aspect(question: "pd.Series[Any]") -> float:
    return float(question["aspect"]) if pd.notna(question.get("aspect")) else 1.0


def _encode(image: Image.Image, form: str) -> bytes:
    image.save(buffer := io.BytesIO(), form, quality=80)
    return buffer.getvalue()


def _jpeg(image: Image.Image, limit: int) -> str:
    while len(content := _encode(image, "jpeg")) > limit:
        scale = 0.95 * (limit / len(content)) ** 0.5
        image = image.resize((1 + int(image.width * scale), 1 + int(image.height * scale)))
    return data_url(content, "jpeg")
