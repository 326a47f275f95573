"""`python -m benchmarks.validity`: is the verdict right as often as it says?

Each command draws studies from a real one, given as for `hvna score`.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from hvna.analysis.baselines import gaze_on_other_images, swap_between_images, swap_within_images
from hvna.analysis.evaluation import Evidence, evaluate, score_information, swaps_of
from hvna.analysis.gaze_grid import gaze_grid, on_grid
from hvna.analysis.information import Information
from hvna.analysis.scoring import score_gains
from hvna.analysis.summary import summarise, summarise_blocks
from hvna.data.gaze.settings import GazeSettings
from hvna.io import progress
from hvna.maps.store import GRID, ReadRows, Slices
from hvna.report.external import Inputs, gaze_format, read_evidence
from hvna.report.verdict import findings

app = typer.Typer(add_completion=False)
Sizes = Annotated[str, typer.Option(help="The numbers of images in a drawn study.")]


def _study(
    machine: Path, human: Path, images: Path | None, questions: Path | None, blur: float
) -> Evidence:
    settings = GazeSettings.model_validate({"format": gaze_format(human), "blur": blur})
    evidence, _, _ = read_evidence(Inputs(machine, human, images, questions, settings))
    in_memory = {name: read(slice(None)).__getitem__ for name, read in evidence.fine.items()}
    return replace(evidence, fine=in_memory)


def _of_rows(read: ReadRows, rows: NDArray[np.intp]) -> ReadRows:
    return read(rows).__getitem__


def draw(whole: Evidence, images: NDArray[Any]) -> Evidence:
    """The study of these images. One that is drawn twice is two images."""
    drawn = pd.DataFrame({"image_id": images, "draw": np.arange(len(images)).astype(str)})
    questions = drawn.merge(whole.questions.reset_index(names="row"))
    rows, new_ids = questions["row"].to_numpy(), questions["question_id"] + "/" + questions["draw"]
    renamed = pd.DataFrame({"question_id": questions["question_id"], "new_id": new_ids})

    def follow(table: pd.DataFrame) -> pd.DataFrame:
        return renamed.merge(table).assign(question_id=lambda joined: joined.pop("new_id"))

    slices = None
    if whole.slices is not None:
        labels = follow(whole.slices.labels.query("by == 'viewer'").reset_index(names="row"))
        slices = Slices(labels, whole.slices.values[labels["row"]])
    return Evidence(
        questions=pd.DataFrame({"question_id": new_ids, "image_id": questions["draw"]}),
        machine=whole.machine[rows],
        human=whole.human[rows],
        fine={name: _of_rows(read, rows) for name, read in whole.fine.items()},
        edges=whole.edges and _of_rows(whole.edges, rows),
        slices=slices,
        fixations=None if whole.fixations is None else follow(whole.fixations),
    )


def blind_maps(study: Evidence, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
    """[N, GRID, GRID] of each kind, none of which knows a question's image."""
    images, places = study.questions["image_id"].to_numpy(), (np.arange(GRID) + 0.5) / GRID
    shape = len(images), GRID, GRID

    def gaussians(count: int) -> NDArray[Any]:
        centres, widths = rng.uniform([0.35, 0.1], [0.65, 0.45], (2, count, 1, 2)).transpose(
            3, 0, 1, 2
        )
        down, across = np.exp(-0.5 * ((places - centres) / widths) ** 2)
        return np.broadcast_to(down[:, :, None] * across[:, None], shape)

    human = on_grid(study.fine["human"](slice(None))).reshape(shape)
    donors, receivers = swap_between_images(rng.permutation(len(images))[pd.factorize(images)[0]])
    smoothing = rng.choice([0, 2, 6])
    return {
        "noise": gaussian_filter(rng.random(shape) ** 4, (0, smoothing, smoothing)),
        "one Gaussian": gaussians(1) * (1 + 0.1 * rng.random(shape)),
        "a Gaussian each": gaussians(len(images)),
        "other images' maps": human[donors[np.unique(receivers, return_index=True)[1]]],
        "the mean gaze of other images": gaze_on_other_images(human.__getitem__, images)(
            slice(None)
        ),
    }


def false_claims(study: Evidence, rng: np.random.Generator) -> dict[str, bool]:
    """For each kind of map that lacks some knowledge, whether the verdict says that it has it."""
    images = study.questions["image_id"].to_numpy()
    gaze = gaze_grid(study.questions, study.fine["human"], study.fixations)
    information, swaps = Information(gaze, images), {"swapped": swap_between_images(images)}

    def verdict(maps: NDArray[Any], **baselines: ReadRows) -> dict[str, bool]:
        read = maps.astype(np.float32).__getitem__
        blocks = pd.concat(score_gains(information, read, swaps, baselines)[0], axis=1)
        summary = summarise_blocks(blocks.rename_axis(columns=["block", "metric"]), images)
        return {key: one.holds for key, one in findings(summary).items()}

    claims = {kind: verdict(maps)["predicts_gaze"] for kind, maps in blind_maps(study, rng).items()}
    if study.edges is not None:
        swaps["swapped_question"] = swap_within_images(images)
        edges = study.edges(slice(None))
        found = verdict(edges * rng.gamma(4, size=edges.shape), edges=study.edges)
        claims |= {
            f"noisy edges: {key}": found[key] for key in ("beyond_edges", "depends_on_question")
        }
    return claims


@app.command()
def blind(
    human: Path,
    machine: Annotated[Path | None, typer.Option(help="Any maps, if HUMAN is fixations.")] = None,
    images: Path | None = None,
    questions: Path | None = None,
    blur: float = 30,
    sizes: Sizes = "15,60,300",
    trials: int = 200,
    seed: int = 1,
) -> None:
    """The percent of trials in which maps are said to know what they do not."""
    rng = np.random.default_rng(seed)
    whole = _study(machine or human, human, images, questions, blur)
    names = whole.questions["image_id"].unique().to_numpy()
    for size in map(int, sizes.split(",")):
        studies = (draw(whole, rng.choice(names, size, replace=False)) for _ in range(trials))
        claims = pd.DataFrame(false_claims(one, rng) for one in progress(studies, "Trials", trials))
        print(f"{size} images:\n{(100 * claims.mean()).round(1).to_string()}", flush=True)


@app.command()
def coverage(
    machine: Path,
    human: Path,
    images: Path | None = None,
    questions: Path | None = None,
    blur: float = 30,
    sizes: Sizes = "15,60,300",
    trials: int = 400,
    seed: int = 1,
) -> None:
    """The percent of each score's intervals that hold its mean over all studies of that size."""
    rng = np.random.default_rng(seed)
    whole = _study(machine, human, images, questions, blur)
    names = whole.questions["image_id"].unique().to_numpy()
    for size in map(int, sizes.split(",")):
        studies = (draw(whole, rng.choice(names, size)) for _ in range(trials))
        found = pd.concat(summarise(evaluate(one)) for one in progress(studies, "Trials", trials))
        covered = {"score": _covered(found, "mean", "low", "high")}
        covered["difference"] = _covered(found, "lead", "lead_low", "lead_high")
        print(f"{size} images:\n{pd.DataFrame(covered).round(1).to_string()}", flush=True)


@app.command()
def speed(
    machine: Path,
    human: Path,
    images: Path | None = None,
    questions: Path | None = None,
    blur: float = 30,
    times: Annotated[str, typer.Option(help="Multiples of the study's images.")] = "1,10,100",
) -> None:
    """The time of all that the verdict fits: the model, every baseline and the ceiling."""
    whole = _study(machine, human, images, questions, blur)
    names = whole.questions["image_id"].unique().to_numpy()
    for copies in map(int, times.split(",")):
        study = draw(whole, np.tile(names, copies))
        start, ids = time.perf_counter(), study.questions["image_id"].to_numpy()
        gaze = gaze_grid(study.questions, study.fine["human"], study.fixations)
        score_information(Information(gaze, ids), study, swaps_of(study.questions))
        print(f"{len(ids):,} questions: {time.perf_counter() - start:.1f} s", flush=True)


def _covered(found: pd.DataFrame, mean: str, low: str, high: str) -> "pd.Series[float]":
    truth = found[mean].groupby(level=[0, 1]).transform("mean")
    inside = ((found[low] <= truth) & (truth <= found[high]))[found[low].notna().to_numpy()]
    return 100 * inside.groupby(level=[0, 1], sort=False).mean()


if __name__ == "__main__":
    app()
