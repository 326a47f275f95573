"""Where the stages' files are, and how a stage starts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hvna.core.errors import InputError, exit_on_error
from hvna.core.files import read_json
from hvna.core.params import Params
from hvna.core.preset import Study
from hvna.core.settings import validated
from hvna.guards import refuse_changed_inputs

MANIFESTS = Path("data/manifests")
SETTINGS = Path("data/settings")
QUESTIONS = Path("data/questions.parquet")
ANSWER_KEY = Path("data/answer_key.parquet")
IMAGES = Path("data/images.parquet")
FEATURES = Path("data/features")
GAZE = Path("data/gaze")
SPLIT = Path("data/split")
TRAINING, TEACHING = SPLIT / "training.parquet", SPLIT / "teaching.parquet"
EVALUATION, SCORED = SPLIT / "evaluation.parquet", SPLIT / "scored.parquet"
TARGETS = Path("data/targets")
BASE_MODEL = Path("data/base_model")
BASE_CURVES = Path("data/base_curves.csv")
MODEL = Path("data/model")
ATTENTION = Path("data/attention.parquet")
PREDICTIONS = Path("data/predictions.parquet")
REMAPPED = Path("data/remapped")
PROBES = Path("data/probes.parquet")
RESIZED = Path("data/resized")
RESUME = Path("data/resume")  # unknown to DVC, which would remove it before a run
REPORTS = Path("reports")


def run(stage: Callable[[Params, Study], None]) -> None:
    """With the settings that `inputs` fixed: params.yaml may have been edited since."""
    with exit_on_error():
        if not (path := SETTINGS / "all.json").exists():
            raise InputError(f"{path} is missing. Run `dvc repro`, or the inputs stage first.")
        fixed = read_json(path, dict[str, Any])
        stage(
            validated(fixed["params"], Params, str(path)),
            validated(fixed["study"], Study, str(path)),
        )
        refuse_changed_inputs(Path(stage.__code__.co_filename).stem)
