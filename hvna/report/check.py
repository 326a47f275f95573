"""What a study has, what it lacks, and how its parts join, before any long stage runs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from hvna.core.console import say
from hvna.core.errors import InputError, some
from hvna.core.params import FeatureKind, Params, ResizeParams
from hvna.core.preset import GazeSettings, Study, raw_folder
from hvna.datasets.images import describe_images, find_image_files, list_images, match_images
from hvna.datasets.questions import in_split, overlap
from hvna.datasets.readers import read_questions
from hvna.datasets.split import plan_holdout, require_teaching
from hvna.features.readers import computed_from_images, image_sizes, left_out_of_vgg, open_source
from hvna.features.store import kinds_of
from hvna.gaze.pixels import PixelFixations
from hvna.gaze.readers import join_gaze, open_gaze, read_gaze
from hvna.gaze.source import Gaze, Source
from hvna.hub import Pretrained
from hvna.inputs import model_files
from hvna.maps.store import GRID
from hvna.models.cards import describe_training_data
from hvna.models.names import FAMILIES, PRETRAINED, TRAINED_HERE, resolve_name, resolve_source
from hvna.page.drawing import is_our_figure
from hvna.page.gaze_check import choose_examples, draw_gaze
from hvna.report.account import describe_reading
from hvna.report.cautions import describe_leak
from hvna.teaching.lesson import needs_gaze
from hvna.teaching.prior_files import find_priors
from hvna.training.glove import glove_width

_PICTURE = Path("reports/gaze_check.png")


class StudyCheck:
    """Each part is checked whatever is wrong with the others."""

    def __init__(self, params: Params, study: Study) -> None:
        self._params, self._study = params, study
        self._model = resolve_name(params.model.name, study.model)
        self._reads_features = self._model in TRAINED_HERE
        self._trains = self._reads_features and params.checkpoint.path is None
        self._questions: pd.DataFrame | None = None
        self._all_questions = pd.DataFrame()
        self._with_gaze: list[str] | None = None
        self._problems = 0

    def run(self) -> bool:
        """Print the findings. True if the study is ready."""
        say(f"Study {self._params.study} in {self._folder('')}, for {self._model}")
        with self._part("questions"):
            self._check_questions()
        with self._part("gaze"):
            self._check_gaze()
        with self._part("images"):
            self._check_images()
        for kind in kinds_of(self._params.model.feature) if self._reads_features else ():
            with self._part("features"):
                self._check_features(kind)
        with self._part("model"):
            self._check_model_files()
        say(f"Not ready: {self._problems} to fix." if self._problems else "Ready to run.")
        return not self._problems

    def _folder(self, name: str) -> Path:
        return raw_folder(self._params, self._study, name)

    @contextmanager
    def _part(self, name: str) -> Iterator[None]:
        say(f"{name}:")
        try:
            yield
        except (InputError, OSError) as error:
            self._problems += 1
            say(f"  PROBLEM: {error}")
            if source := self._study.published.get(name):
                say(f"  Published at: {source}")

    def _check_questions(self) -> None:
        questions, key = read_questions(
            self._folder("questions"), self._study.questions, self._trains, self._folder("images")
        )
        training = in_split(questions, "train")
        self._all_questions = questions
        self._questions = questions if self._trains else in_split(questions, "eval")
        evaluated = len(questions) - len(training)
        say(f"  {len(training):,} for training; {evaluated:,} evaluated, {len(key.rows):,} graded")
        if self._trains and not training["answers"].map(len).any():
            raise InputError(f"{self._model} needs training questions with answers.")
        for line in (
            describe_leak(overlap(training, in_split(questions, "eval"))) if self._trains else ()
        ):
            say(f"  {line}")

    def _check_gaze(self) -> None:
        known = None if self._questions is None else self._all_questions
        source = open_gaze(self._folder("gaze"), self._study.gaze, known)
        say(f"  {len(source.question_ids):,} questions or other stimuli in {source.path}")
        if known is None:
            return
        holdout = plan_holdout(self._params, self._study)
        lacking = left_out_of_vgg(self._folder("features"), self._study.features, known)
        roles, scored, left_out = join_gaze(source, known, holdout, lacking)
        self._with_gaze = scored["question_id"].tolist()
        used = [roles.evaluation, *([roles.training] if self._trains else [])]
        used += [roles.teaching] if needs_gaze(self._params) else []
        self._questions = pd.concat(used).drop_duplicates("question_id")
        say(f"  {len(self._with_gaze):,} will be scored, and {len(roles.teaching):,} can teach")
        self._draw_gaze(source, scored)
        gaze = self._read_gaze(source, self._study.gaze, scored)
        for line in describe_reading(gaze.maps.notes, left_out | gaze.left_out):
            say(f"  {line}")
        if needs_gaze(self._params):
            require_teaching(roles.teaching)
            self._read_gaze(source, self._study.gaze, roles.teaching)

    def _read_gaze(self, source: Source, settings: GazeSettings, questions: pd.DataFrame) -> Gaze:
        folder, scored = self._folder("images"), ResizeParams(size=2)
        sizes = partial(image_sizes, self._folder("features"), self._study.features)
        images = partial(describe_images, folder, feature_sizes=sizes)
        return read_gaze(source, settings, questions, folder, images, GRID, scored)

    def _draw_gaze(self, source: Source, scored: pd.DataFrame) -> None:
        """Before the frame is checked, since the picture is how to judge a refusal."""
        files = find_image_files(self._folder("images"), scored["image_id"])
        if not files:
            return None
        if _PICTURE.exists() and not is_our_figure(_PICTURE):
            return say(f"  {_PICTURE} is not hvna's; move it to get a picture of the gaze")
        examples = choose_examples(scored[scored["image_id"].isin(list(files))])
        lenient = self._study.gaze.model_copy(update={"check_frame": False})
        if isinstance(source, PixelFixations):
            source = replace(source, settings=lenient)
        _PICTURE.unlink(missing_ok=True)  # which may be of another study
        with suppress(InputError):  # reading all of the gaze says it again
            draw_gaze(examples, self._read_gaze(source, lenient, examples), files, _PICTURE)
            say(f"  Look at {_PICTURE}: a wrong frame may show only there")
        return None

    def _check_images(self) -> None:
        folder = self._folder("images")
        files = list_images(folder)
        computed = computed_from_images(self._folder("features"), self._study.features)
        if self._reads_features and not computed:
            say(f"  {len(files):,} files; the model reads features and needs none")
        else:
            self._check_coverage(files, f"files in {folder}")

    def _check_features(self, kind: FeatureKind) -> None:
        folder, settings = self._folder("features"), self._study.features
        if computed_from_images(folder, settings):
            from hvna.features.from_images import find_extractor  # imports torch

            extractor = find_extractor(kind, settings).name
            say(f"  {kind} features will be computed from the images by {extractor}")
        else:
            source = open_source(folder, kind, settings)
            self._check_coverage(source.survey(), f"images with {kind} features ({source.name})")

    def _check_coverage(self, offered: Collection[str], what: str) -> None:
        say(f"  {len(offered):,} {what}")
        if (questions := self._questions) is None:
            if not offered:
                raise InputError("there are none. Add them.")
            return
        if self._params.extract.answer == "gaze" and self._with_gaze and not self._trains:
            questions = questions[questions["question_id"].isin(self._with_gaze)]
        needed = set(questions["image_id"])
        if missing := sorted(needed - match_images(needed, offered).keys()):
            raise InputError(
                f"{len(missing):,} of the {len(needed):,} images that the questions ask about are "
                f"missing: {some(missing)}. Add them."
            )
        say(f"  all {len(needed):,} images that the questions ask about are among them")

    def _check_model_files(self) -> None:
        for name, path in model_files(self._params, self._study).items():
            say(f"  {name}: {path}")
        params = self._params
        if not self._reads_features:
            found = Pretrained.find("model.name", self._model, PRETRAINED)
            from hvna.models.pretrained.model import PretrainedModel  # imports torch

            PretrainedModel(found, {}, params.extract)
            source = resolve_source(FAMILIES[found.architecture], params.extract).source
            say(f"  {FAMILIES[found.architecture]}, with {source} attention")
            say(f"  {describe_training_data(found)}")
        elif not self._trains:
            from hvna.models.mcan.imported import read_checkpoint  # imports torch

            read_checkpoint(params.checkpoint, kinds_of(params.model.feature))
        elif params.model.glove:
            glove_width(params.model.glove)
        if params.prior.path and self._questions is not None:
            find_priors(params.prior.path.expanduser(), self._questions)
        say(f"  {'trained here' if self._trains else 'loaded, not trained'}")
