"""Where the stages' files are, and how a stage starts."""

from collections.abc import Callable
from pathlib import Path

from hvna.core.errors import exit_on_error
from hvna.core.params import Params, Study, load_settings, load_study

MANIFESTS = Path("data/manifests")
QUESTIONS = Path("data/questions.parquet")
IMAGES = Path("data/images.parquet")
FEATURES = Path("data/features")
GAZE = Path("data/gaze")
GAZE_QUESTIONS = Path("data/gaze_questions.parquet")
MODEL = Path("data/model")
ATTENTION = Path("data/attention.parquet")
PREDICTIONS = Path("data/predictions.parquet")
REMAPPED = Path("data/remapped.npz")
RESIZED = Path("data/resized")
REPORTS = Path("reports")


def raw_folder(params: Params, study: Study, name: str) -> Path:
    return (study.folder or params.data.root / params.study).expanduser() / name


def run(stage: Callable[[Params, Study], None]) -> None:
    with exit_on_error():
        params = load_settings(Path("params.yaml"), Params)
        stage(params, load_study(params.study))
