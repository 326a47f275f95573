"""Where the stages' files are, within a study's folder."""

from pathlib import Path

_LIBRARY = Path(__file__).parents[1]
# A wheel carries the checkout's pipeline in hvna/template; an editable install is the checkout.
TEMPLATE = _LIBRARY / "template" if (_LIBRARY / "template").is_dir() else _LIBRARY.parent

CODE = Path("data/code")
MANIFESTS = Path("data/manifests")
SETTINGS = Path("data/settings")
QUESTIONS = Path("data/questions.parquet")
ANSWER_KEY = Path("data/answer_key.parquet")
IMAGES = Path("data/images.parquet")
FEATURES = Path("data/features")
GAZE = Path("data/gaze")
SPLIT = Path("data/split")
TRAINING, SUPERVISED = SPLIT / "training.parquet", SPLIT / "supervised.parquet"
EVALUATION, SCORED = SPLIT / "evaluation.parquet", SPLIT / "scored.parquet"
TARGETS = Path("data/targets")
BASE_MODEL = Path("data/base_model")
BASE_CURVES = Path("data/base_curves.csv")
MODEL = Path("data/model")
ENCODINGS = Path("data/encodings")
ADAPTER = Path("data/adapter")
ADAPTER_CURVES = ADAPTER / "curves.csv"
QUESTION_ONLY = Path("data/question_only.parquet")
ATTENTION = Path("data/attention.parquet")
PREDICTIONS = Path("data/predictions.parquet")
REMAPPED = Path("data/remapped")
PROBES = Path("data/probes.parquet")
RESIZED = Path("data/resized")
REPORTS = Path("reports")

# Unknown to DVC, which would remove them before a run.
DEMO = Path("data/raw/demo")
HASHES = Path("data/hashes.json")
STAMPS = Path("data/stamps.json")
RESUME = Path("data/resume")
