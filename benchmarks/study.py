"""`python -m benchmarks.study STUDY`: what a user waits for on a real study, through DVC."""

import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
import yaml

from benchmarks.timing import timed
from hvna.io import files_under
from hvna.pipeline.init import init


def _write_copies(study: Path, raw: Path, copies: int) -> None:
    """Of a study of plain tables. Each copy has questions and images of its own."""
    for name in ("questions", "gaze", "images"):
        (raw / name).mkdir(parents=True)
        for path in files_under(study / name):
            if name == "images":
                for copy in range(copies):
                    (raw / name / f"{copy}-{path.name}").symlink_to(path.absolute())
                continue
            table = pd.read_csv(path, dtype=str, keep_default_na=False)
            named = {"question_id", "image"} & set(table)
            each = (
                table.assign(**{column: f"{copy}-" + table[column] for column in named})
                for copy in range(copies)
            )
            pd.concat(each).to_csv(raw / name / path.name, index=False)


def _save_maps(folder: Path) -> None:
    (folder / "maps").mkdir()
    with np.load(folder / "data/remapped/machine.npz") as stored:
        for question_id, values in zip(stored["question_ids"], stored["maps"], strict=True):
            np.save(folder / f"maps/{question_id}.npy", values)


def main(
    study: Annotated[Path, typer.Argument(help="A folder with questions/, gaze/ and images/.")],
    model: str = "Salesforce/blip-vqa-base",
    blur: float = 30,
    copies: Annotated[int, typer.Option(min=1, help="Times the study's size.")] = 1,
    method: Annotated[str, typer.Option(help="Of the second run.")] = "raw",
    stages: Annotated[bool, typer.Option(help="Time each stage, in place of two runs.")] = False,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        init(folder := Path(scratch))
        _write_copies(study, folder / "data/raw/custom", copies)
        for name, key, changes in (
            ("params.yaml", "model", {"name": model}),
            ("studies/custom.yaml", "gaze", {"blur": blur}),
        ):
            text = (folder / name).read_text().replace("study: demo", "study: custom")
            values = yaml.safe_load(text)
            (folder / name).write_text(yaml.safe_dump(values | {key: values[key] | changes}))

        def show(label: str, command: str) -> None:
            print(f"{label:28}{timed(command, folder)}", flush=True)

        if stages:
            for name in yaml.safe_load((folder / "dvc.yaml").read_text())["stages"]:
                show(name, f"hvna stage {name}")
        else:
            show("first run", "dvc exp run --quiet")
            show(f"second run, {method}", f"dvc exp run --quiet -S extract.source={method}")
        show("hvna check", "hvna check")
        _save_maps(folder)
        tables = map(pd.read_csv, files_under(folder / "data/raw/custom/questions"))
        pd.concat(tables).to_csv(folder / "q.csv", index=False)
        inputs = "--human data/raw/custom/gaze --images data/raw/custom/images --questions q.csv"
        show("hvna score", f"hvna score --machine maps {inputs} -S gaze.blur={blur} --out out")
        show("hvna compare", "hvna compare workspace out")


if __name__ == "__main__":
    typer.run(main)
