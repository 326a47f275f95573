"""What there is to score, from the files of the pipeline's stages."""

from pathlib import Path

import pandas as pd

from hvna.attention import read_attention
from hvna.core.params import ResizeParams
from hvna.core.store import Notes, read_frame
from hvna.datasets.images import find_image_files
from hvna.maps.store import Maps, Slices, row_reader
from hvna.metrics.edges import edge_maps
from hvna.metrics.evaluation import Evidence


def load_evidence(
    scored: pd.DataFrame, attention: Path, remapped: Path, resized: Path, gaze: Path, images: Path
) -> tuple[Evidence, Notes, Notes]:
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
        machine=machine.values,
        uniform=uniform.values,
        human=human.values,
        fine={name: row_reader(path) for name, path in fine.items()},
        resizing=ResizeParams(**machine.notes["resize"]),
        edges=edge_maps(find_image_files(images, image_ids), image_ids),
        slices=parts.get("slices"),
        viewer_maps=parts.get("viewer_maps"),
        fixations=tables.get("fixations"),
        attention=read_attention(attention)[0],
        reading=tables.get("words"),
    )
    return evidence, machine.notes, human.notes
