"""Where each study's files are, and how they become hvna's tables.

`<study>.sha256` lists the files. Neither images nor gaze are part of hvna.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

Tables = dict[str, pd.DataFrame]  # by their paths in the study's folder

HERE = Path(__file__).parent


@dataclass(frozen=True, kw_only=True)
class PublicStudy:
    source: str
    """Its folder on the host: the repository, a pinned commit, and a path."""
    images: str
    """The folder below that whose files are kept as they are."""
    convert: Callable[[Path], Tables]
    """From a folder with the other files."""
    names_viewers: bool = False
    """Whether those identify people, and so may not stay on disk even after a failure."""
    credit: str


def _interiors(folder: Path) -> Tables:
    questions = pd.read_csv(HERE / "interiors_questions.csv", dtype=str)
    ids, viewings, areas = dict(questions[["image", "question_id"]].to_numpy()), [], {}
    files = {int(path.stem.rpartition("_")[2]): path for path in folder.rglob("*.mat")}
    for number, path in sorted(files.items()):
        for trial in loadmat(path, simplify_cells=True)["info_per_subj"]:
            # MATLAB counts pixels from 1. The first fixation was forced onto a marker.
            x, y, start, duration = (np.ravel(trial[key])[1:] for key in ("x", "y", "t", "dur"))
            areas[question_id := ids[trial["image_name"]]] = trial["target_rect"] - 1
            viewing = {
                "question_id": question_id,
                "viewer": f"P{number:02}",
                "x": (x - 1.0).round(1),
                "y": (y - 1.0).round(1),
                "duration": duration.astype(int),
                "start": start.astype(int) - start[:1].astype(int),
                "correct": int(trial["target_found"]),
            }
            viewings.append(pd.DataFrame(viewing))
    boxes = pd.DataFrame.from_dict(areas, "index", columns=["x1", "y1", "x2", "y2"]).sort_index()
    return {
        "gaze/fixations.csv": pd.concat(viewings),
        "areas.csv": boxes.reset_index(names="question_id"),
        "questions/questions.csv": questions,
    }


def _taskvis(folder: Path) -> Tables:
    images, tasks, given, right = (
        pd.read_csv(folder / f"{name}.txt", sep="\t", dtype=str, index_col=0)
        for name in ("images", "tasks", "tasktypes", "answers")
    )
    viewings = []
    for path in sorted(folder.glob("fixations/*.tsv")):
        viewer, chart = re.findall(r"rec_(p\d+)_fix_(\d+)", path.stem)[0]
        rows = pd.read_csv(path, sep="\t", dtype=str).iloc[:-1]  # the last is the whole duration
        viewing = {
            "question_id": f"{chart}{given.loc[viewer.upper(), chart]}",
            "viewer": viewer.upper(),
            "x": rows["FixationPointX (MCSpx)"],
            "y": rows["FixationPointY (MCSpx)"],
            "start": rows["RecordingTimestamp"],
            "correct": right.loc[viewer.upper(), chart],
        }
        viewings.append(pd.DataFrame(viewing))
    asked = tasks.join(images, how="inner")
    questions = asked.assign(question_id=asked.index + asked["task"], image=asked["filename"])
    # One chart is listed that the source's folder of images does not have.
    fixations = pd.concat(viewings)
    questions = questions[asked.index.isin(fixations["question_id"].str[:-1])]
    return {
        "gaze/fixations.csv": fixations,
        "questions/questions.csv": questions[["question_id", "image", "question"]],
    }


STUDIES = {
    "interiors": PublicStudy(
        source="NeuroLIAA/sibs/ede770ef155b835bdd78def440ed014bb853c0a8/MatlabCode",
        images="data_images/images",
        convert=_interiors,
        names_viewers=True,
        credit="Please cite Bujia, Sclar, Vita, Solovey and Kamienkowski (2022), Modeling Human "
        "Visual Search in Natural Scenes, Frontiers in Systems Neuroscience 16, "
        "doi:10.3389/fnsys.2022.882315.\nTerms: the repository NeuroLIAA/sibs has the MIT licence. "
        "The photographs come from several sources, whose rights it may not cover.\nViewers were "
        "shown a picture of each target. The questions' words are hvna's, and are model-labelled.",
    ),
    "taskvis": PublicStudy(
        source="MarcWong/Scanpath_Analysis/221a34cc6ab983a5aeffd5a434215a5502fad71b/taskvis",
        images="images",
        convert=_taskvis,
        credit="Please cite Polatsek, Waldner, Viola, Kapec and Benesova (2018), Exploring Visual "
        "Attention and Saliency Modeling for Task-Based Visual Analysis, Computers & Graphics, "
        "doi:10.1016/j.cag.2018.01.010.\nTerms: the files state no licence, and their authors ask "
        "to be cited. The charts are from MASSVIS, and belong to their publishers.",
    ),
}
