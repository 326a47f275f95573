import json
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from typer.testing import CliRunner

from hvna.analysis.evaluation import Evidence, evaluate
from hvna.analysis.summary import summarise
from hvna.attention import Attention
from hvna.cli import app
from hvna.data.gaze.fixation_maps import fixation_maps
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from hvna.methods.extraction import extract, gather
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.models.choice import choose_existing
from hvna.models.loading import load_chosen
from hvna.models.settings import GenerationSettings
from hvna.pipeline.inputs import prepare_run
from hvna.pipeline.settings import load_settings_here
from hvna.pipeline.stage import call_stage, pipeline
from hvna.resume import CheckpointFolder
from tests.warm import warm_commands

ROOT = Path(__file__).parent.parent


def attention(weights, boxes, is_region=True, size=(64, 48), question_id="q"):
    weights = np.asarray(weights, np.float32)
    is_region = np.broadcast_to(is_region, weights.shape)
    boxes = np.asarray(boxes, float)
    return Attention(question_id, size, weights, boxes, is_region, ["a"], np.ones(1, np.float32))


def blobs(centres, sigma=0.08):
    """[N, 56, 56]: a Gaussian of peak 1 at each (x, y)."""
    across, down = np.exp(-0.5 * (((np.arange(56) + 0.5) / 56 - centres.T[..., None]) / sigma) ** 2)
    return (down[:, :, None] * across[:, None]).astype(np.float32)


def planted_study(images, per_image=1, viewers=6):
    """Maps on each question's target, simulated fixations on it or near the centre, and images."""
    rng, count = np.random.default_rng(images), images * per_image
    targets = rng.uniform(0.15, 0.85, (count, 2))
    rows = pd.MultiIndex.from_product([range(count), range(viewers), range(8)]).to_frame(
        index=False
    )
    on_target = rng.normal(targets[rows[0]], 0.05)
    points = np.where(
        rng.random((len(rows), 1)) < 0.6, on_target, rng.normal(0.5, 0.17, on_target.shape)
    )
    fixations = pd.DataFrame(points.clip(0, 1), columns=["x", "y"])
    fixations = fixations.assign(question_id=rows[0].astype(str), viewer=rows[1].astype(str))
    return blobs(targets), fixations, (np.arange(count) // per_image).astype(str)


def evidence_of(machine, human=None, images=None, fixations=None, edges=None, **columns):
    """Of maps [N, S, S], each of an image of its own by default."""
    ids = [str(row) for row in range(len(machine))]
    if human is None:
        human = fixation_maps(
            fixations, lambda some: np.full((len(some), 2), 0.04), ids, 56, ResizeSettings()
        )[0]
    fine = {"image": np.float32(machine), "human": np.float32(human)}
    small = {name: resize(maps, min(14, maps.shape[1])) for name, maps in fine.items()}
    return Evidence(
        questions=pd.DataFrame(
            {"question_id": ids, "image_id": ids if images is None else images, **columns}
        ),
        machine=small["image"],
        human=small["human"],
        fine={name: maps.__getitem__ for name, maps in fine.items()},
        fixations=fixations,
        edges=edges,
    )


def summarised(machine, human, images=None, **columns):
    return summarise(evaluate(evidence_of(machine, human, images, **columns)))


def hvna(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


class RunsCode:
    """Makes a folder if a pickle of it is loaded without care."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


def edit_yaml(path, **sections):
    values = yaml.safe_load(path.read_text())
    for key, value in sections.items():
        values[key] = values.get(key, {}) | value if isinstance(value, dict) else value
    path.write_text(yaml.safe_dump(values))


class Checkout:
    """A copy of the project in a git repository of its own, driven as a user drives it."""

    is_warm = True  # see tests/warm.py; a test of how processes start turns it off

    def __init__(self, folder):
        self.folder = folder
        for name in ("hvna", "stages", "studies"):
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__py*"))
        files = "dvc.yaml dvc.lock params.yaml .gitignore .dvcignore .dvc/config .dvc/.gitignore"
        for name in [
            *files.split(),
            "reports/metrics.json",
            "reports/training.csv",
            "reports/distributions.csv",
        ]:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(ROOT / name, folder / name)
        self.run("git", "init", "-q")
        self.commit()

    def run(self, *command, ok=True, offline=True):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        if self.is_warm:
            path = f"{warm_commands()}{os.pathsep}{path}"
        env = os.environ | {"PATH": path, "HF_HUB_OFFLINE": str(int(offline))}
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert (done.returncode == 0) == ok, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def commit(self):
        self.run("git", "add", "-A")
        self.run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-qm",
            "test",
        )

    def repro(self, *targets):
        """The stages that ran, but for the two that always do."""
        return stages_run(self.run("dvc", "repro", *targets))

    def experiment(self, *overrides, until=None, **options):
        """`until` a stage, where the later ones have nothing new to show."""
        flags = [part for override in overrides for part in ("-S", override)]
        self.output = self.run("dvc", "exp", "run", *filter(None, [until]), *flags, **options)
        return stages_run(self.output)

    @property
    def metrics(self):
        return json.loads((self.folder / "reports/metrics.json").read_text())


def stages_run(output):
    names = re.findall(r"Running stage '(\w+)'", output)
    return [name for name in names if name not in ("code", "inputs")]


def run_stages(*overrides, only=None):
    """The stages between `inputs` and `report`, in this process and in the current folder."""
    stages = list(pipeline()["stages"])
    prepare_run(*load_settings_here(overrides))
    for name in stages[stages.index("inputs") + 1 : -1] if only is None else only:
        call_stage(import_module(f"stages.{name}").main)


def prepare_study(demo, folder):
    shutil.copytree(ROOT / "studies", folder / "studies")
    shutil.copy(ROOT / "params.yaml", folder)
    shutil.copytree(demo, folder / "data/raw/demo")
    quick = {"train": {"epochs": 1, "batch_size": 16}, "san": {"train": {}}}
    edit_yaml(folder / "studies/demo.yaml", **quick)
    edit_yaml(folder / "params.yaml", prior={"predictor_epochs": 1})
    return folder


def extracted(model, questions, with_gaze, folder, images=None, **settings):
    """Saving after every block."""
    checkpoints = CheckpointFolder(folder, 0)
    extract(
        model, questions, images or {}, set(with_gaze), ExtractSettings(**settings), checkpoints
    )
    found = gather(questions, {}, checkpoints)
    checkpoints.discard()
    return found


def answered(model, questions, images=None, **settings):
    """Each question's answer and attention, by its id."""
    found = read_attention_of(model, questions, images or {}, [ExtractSettings(**settings)])
    return {row.question_id: (answer.text, row) for answer, (row,) in found}


def load_pretrained_model(name, **settings):
    return load_chosen(choose_existing(str(name), "model"), GenerationSettings(**settings))[0]


def examples(page):
    """The Python code on a page of the manual."""
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
