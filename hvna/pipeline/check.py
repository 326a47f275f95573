"""What a study has, what it lacks, and how its parts join, before any long stage runs."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from hvna.analysis.run_info import GazeInfo
from hvna.data.areas import study_areas
from hvna.data.features.convert import (
    computed_from_images,
    left_out_of_vgg,
    open_source,
    sizes_in_features,
)
from hvna.data.features.settings import FeatureKind
from hvna.data.gaze.fixations import PixelFixations
from hvna.data.gaze.formats import (
    has_gaze,
    join_gaze,
    open_gaze,
    read_gaze,
    require_something_to_report,
)
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Gaze, Source
from hvna.data.images import (
    Images,
    describe_images,
    find_image_files,
    image_sizes,
    list_images,
    match_images,
)
from hvna.data.question_formats import read_questions
from hvna.data.questions import in_split, overlap
from hvna.data.split import require_supervised
from hvna.io import InputError, say, some
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import GRID
from hvna.models.choice import choose_model
from hvna.pipeline.inputs import choose_for_run, files_of_model
from hvna.pipeline.settings import Params, Study, plan_holdout, raw_folder
from hvna.report.cautions import describe_leak, describe_reading
from hvna.report.drawing import is_our_figure
from hvna.report.gaze_check import choose_examples, draw_gaze
from hvna.training.glove import glove_size
from hvna.training.settings import needs_gaze
from hvna.training.targets import find_priors

_PICTURE = Path("reports/gaze_check.png")


class StudyCheck:
    """Each part is checked whatever is wrong with the others."""

    def __init__(self, params: Params, study: Study) -> None:
        self._params, self._study = params, study
        self._model = choose_model(params.model, study.model, params.checkpoint)
        self._trains = self._model.is_trained_now
        self._needs_gaze = needs_gaze(params.supervision, params.prior)
        self._questions: pd.DataFrame | None = None
        self._all_questions = pd.DataFrame()
        self._with_gaze: list[str] | None = None
        self._problems = 0

    def run(self) -> bool:
        """Print the findings. True if the study is ready."""
        say(f"Study {self._params.study} in {self._folder('')}, for {self._model.name}")
        with self._part("questions"):
            self._check_questions()
        with self._part("gaze"):
            self._check_gaze()
        with self._part("images"):
            self._check_images()
        for kind in self._model.features:
            with self._part("features"):
                self._check_features(kind)
        with self._part("model"):
            self._check_model_files()
        say(f"Not ready: {self._problems} to fix." if self._problems else "Ready to run.")
        return not self._problems

    def _folder(self, name: str) -> Path:
        return raw_folder(self._params, self._study) / name

    @contextmanager
    def _part(self, name: str) -> Iterator[None]:
        say(f"{name}:")
        try:
            yield
        except (InputError, OSError) as error:
            self._problems += 1
            say(f"  PROBLEM: {error}")
            self._say_where_published(name)

    def _say_where_published(self, part: str) -> None:
        if place := self._study.published.get(part):
            say(f"  Published at: {place}")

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
            raise InputError(f"{self._model.name} needs training questions with answers.")
        for line in (
            describe_leak(overlap(training["image_id"], in_split(questions, "eval")))
            if self._trains
            else ()
        ):
            say(f"  {line}")

    def _check_gaze(self) -> None:
        known = None if self._questions is None else self._all_questions
        if known is not None and not has_gaze(self._folder("gaze")) and not self._needs_gaze:
            answers_all = self._params.extract.answer != "gaze"
            require_something_to_report(self._folder("gaze"), in_split(known, "eval"), answers_all)
            say(f"  {self._folder('gaze')} has none, so a run reports accuracy alone")
            self._say_where_published("gaze")
            return
        source = open_gaze(self._folder("gaze"), self._study.gaze, known)
        say(f"  {len(source.question_ids):,} questions or other stimuli in {source.path}")
        if known is None:
            return
        holdout = plan_holdout(self._params, self._study)
        lacking = left_out_of_vgg(self._folder("features"), self._study.features, known)
        roles, scored, left_out = join_gaze(source, known, holdout, lacking)
        self._with_gaze = scored["question_id"].tolist()
        used = [roles.evaluation, *([roles.training] if self._trains else [])]
        used += [roles.supervised] if self._needs_gaze else []
        self._questions = pd.concat(used).drop_duplicates("question_id")
        say(f"  {len(scored):,} will be scored, and {len(roles.supervised):,} can supervise")
        self._draw_gaze(source, scored)
        gaze = self._read_gaze(source, self._study.gaze, scored)
        for line in describe_reading(GazeInfo(**gaze.maps.metadata), left_out | gaze.left_out):
            say(f"  {line}")
        self._check_areas(scored)
        if self._needs_gaze:
            require_supervised(roles.supervised)
            self._read_gaze(source, self._study.gaze, roles.supervised)

    def _read_gaze(self, source: Source, settings: GazeSettings, questions: pd.DataFrame) -> Gaze:
        folder, scored = self._folder("images"), ResizeSettings(size=2)
        return read_gaze(source, settings, questions, folder, self._describe_images, GRID, scored)

    def _describe_images(self, image_ids: Iterable[str]) -> Images:
        sizes = partial(sizes_in_features, self._folder("features"), self._study.features)
        return describe_images(self._folder("images"), image_ids, sizes)

    def _check_areas(self, scored: pd.DataFrame) -> None:
        images = self._describe_images(scored["image_id"])
        sizes = image_sizes(scored["question_id"].tolist(), scored, images)
        files = self._folder("areas.csv"), self._folder("questions")
        if (areas := study_areas(*files, self._study.questions, sizes)) is not None:
            say(f"  {areas['question_id'].nunique():,} of those scored have areas of interest")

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
        if self._model.features and not any(map(self._is_computed, self._model.features)):
            say(f"  {len(files):,} files; the model reads features and needs none")
        else:
            self._check_coverage(files, f"files in {folder}")

    def _is_computed(self, kind: FeatureKind) -> bool:
        folder, settings = self._folder("features"), self._study.features
        return bool(self._model.features[kind]) or computed_from_images(folder, settings)

    def _check_features(self, kind: FeatureKind) -> None:
        folder, settings = self._folder("features"), self._study.features
        if self._is_computed(kind):
            from hvna.data.features.from_images import name_extractor  # imports torch

            name = self._model.features[kind] or name_extractor(kind, settings)
            say(f"  {kind} features will be computed from the {name}")
        else:
            source = open_source(folder, kind, settings)
            self._check_coverage(source.survey(), f"images with {kind} features ({source.name})")

    def _check_coverage(self, offered: Collection[str], what: str) -> None:
        say(f"  {len(offered):,} {what}")
        if (questions := self._questions) is None:
            if not offered:
                raise InputError("there are none. Add them.")
            return
        if not self._trains:
            from hvna.methods.extraction import questions_to_answer  # imports torch
            from hvna.models.base import Capabilities

            model = Capabilities(is_fast=bool(self._model.features))
            which = self._params.extract.answer
            questions = questions_to_answer(model, questions, self._with_gaze or (), which)
        needed = set(questions["image_id"])
        if missing := sorted(needed - match_images(needed, offered).keys()):
            raise InputError(
                f"{len(missing):,} of the {len(needed):,} images that the questions ask about are "
                f"missing: {some(missing)}. Add them."
            )
        say(f"  all {len(needed):,} images that the questions ask about are among them")

    def _check_model_files(self) -> None:
        params = self._params
        for label, path in files_of_model(choose_for_run(params, self._study), params).items():
            say(f"  {label}" if label == str(path) else f"  {label}: {path}")
        if not self._trains:
            # Imported here, since torch is slow to load.
            from hvna.analysis.probes import refuse_unserved
            from hvna.methods.catalogue import resolve_method
            from hvna.models.loading import try_loading

            capabilities = try_loading(self._model, params.checkpoint, params.extract)
            say(f"  its method is {resolve_method(capabilities, params.extract).source}")
            refuse_unserved(capabilities, params.probe)
        elif params.model.glove:
            glove_size(params.model.glove)
        if params.prior.path and self._questions is not None:
            find_priors(params.prior.path.expanduser(), self._questions)
        say(f"  {'trained here' if self._trains else 'loaded, not trained'}")
