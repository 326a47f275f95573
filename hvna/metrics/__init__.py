"""Metrics as plain array functions, and the one list of them.

Every table, page, figure and comparison is made from `METRICS`. To add a metric on maps, write its
function in maps.py and list it here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, log, sqrt
from typing import Literal, Self

from hvna.metrics.fixations import auc_fixations, nss, shuffled_auc
from hvna.metrics.maps import Floats, auc, cc, iou, js_distance, jsd, kl, rho, sim

__all__ = [
    "auc",
    "auc_fixations",
    "cc",
    "iou",
    "js_distance",
    "jsd",
    "kl",
    "nss",
    "rho",
    "shuffled_auc",
    "sim",
]

MIN_IMAGES = 6  # with fewer, no paired test can reach the 5% level
# A few images decide the mean of kl and of IoU, and a small study has often met none of them.
_MIN_IMAGES_IF_SKEWED = 50


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    sentence: str = ""
    """What it measures, for a reader who has not met it."""
    function: Callable[..., Floats] | None = None
    """From machine maps and gaze to each question's score; None if it needs the whole study."""
    needs: Literal[
        "maps", "thresholds", "fixations", "calibration", "areas", "probes", "answers"
    ] = "maps"
    higher_is_better: bool = True
    range: tuple[float, float] = (-inf, inf)
    main: bool = False
    """Whether it is in every table and in metrics.json, and not in summary.csv alone."""
    unit: str = ""
    digits: int = 3
    min_images: int = MIN_IMAGES
    """With fewer images it gets no interval."""

    @property
    def title(self) -> str:
        return self.name.replace("_", " ") if self.needs == "calibration" else self.name

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def of_differences(self) -> Self:
        return replace(self, range=(-inf, inf))


INFORMATION_GAIN = Metric(
    name="information_gain",
    sentence="How much better the map predicts a fixation than where people usually look does; "
    "one bit makes the fixation twice as likely.",
    needs="calibration",
    main=True,
    unit="bits",
)
EXPLAINED = Metric(
    name="explained",
    sentence="The map's information gain as a share of the ceiling's, which is the other viewers'.",
    needs="calibration",
    main=True,
)
BEYOND_EDGES = Metric(
    name="beyond_edges",
    sentence="The information that the map adds to the image's edges.",
    needs="calibration",
    unit="bits",
)
IOU = Metric(
    name="iou",
    sentence="The overlap of the two maps' strongest cells, over their union.",
    function=iou,
    needs="thresholds",
    range=(0, 1),
    min_images=_MIN_IMAGES_IF_SKEWED,
)
AREA_SHARE = Metric(
    name="area_share",
    sentence="The share of the attention that is in the question's areas of interest.",
    needs="areas",
    range=(0, 1),
)
POINTING = Metric(
    name="pointing",
    sentence="How often the map is highest in one of those areas, which is the pointing game.",
    needs="areas",
    range=(0, 1),
)
QUESTION_GAIN = Metric(
    name="question_gain",
    sentence="The map's information gain, minus that of the maps of its image's other questions.",
    needs="calibration",
    unit="bits",
)
FAITHFULNESS = Metric(
    name="faithfulness",
    sentence="How much further the answer's probability falls without the most attended tokens "
    "than without as many at random.",
    needs="probes",
)
ACCURACY = Metric(
    name="accuracy",
    sentence="The share of the model's answers that are right.",
    needs="answers",
    range=(0, 100),
    unit="%",
    digits=2,
)

METRICS = (
    INFORMATION_GAIN,
    EXPLAINED,
    BEYOND_EDGES,
    Metric(
        name="cc",
        sentence="Pearson's correlation of the two maps.",
        function=cc,
        range=(-1, 1),
        main=True,
    ),
    Metric(
        name="nss",
        sentence="The map's value at the fixations, in standard deviations above its mean.",
        function=nss,
        needs="fixations",
        main=True,
    ),
    Metric(
        name="auc",
        sentence="How often a cell that people look at more than average outranks another cell.",
        function=auc,
        range=(0, 1),
        main=True,
    ),
    Metric(
        name="rho",
        sentence="Spearman's rank correlation, in which near-empty cells count as much as any.",
        function=rho,
        range=(-1, 1),
        main=True,
    ),
    Metric(
        name="jsd",
        sentence="The Jensen-Shannon divergence of the two maps, in nats.",
        function=jsd,
        higher_is_better=False,
        range=(0, log(2)),
        main=True,
    ),
    Metric(
        name="js_distance",
        sentence="The square root of jsd.",
        function=js_distance,
        higher_is_better=False,
        range=(0, sqrt(log(2))),
    ),
    Metric(
        name="kl",
        sentence="The Kullback-Leibler divergence of the human map from the machine's, in nats.",
        function=kl,
        higher_is_better=False,
        range=(0, inf),
        min_images=_MIN_IMAGES_IF_SKEWED,
    ),
    Metric(name="sim", sentence="The mass that the maps share.", function=sim, range=(0, 1)),
    IOU,
    Metric(
        name="auc_fixations",
        sentence="How often the map is higher at a fixation than at any cell.",
        function=auc_fixations,
        needs="fixations",
        range=(0, 1),
    ),
    Metric(
        name="shuffled_auc",
        sentence="How often the map is higher at a fixation than at one on another image.",
        function=shuffled_auc,
        needs="fixations",
        range=(0, 1),
    ),
    AREA_SHARE,
    POINTING,
    QUESTION_GAIN,
    FAITHFULNESS,
    ACCURACY,
)
MAIN_METRICS = tuple(metric for metric in METRICS if metric.main)
# `explained` is a ratio of two means, so one question has none.
PER_QUESTION = tuple(metric for metric in MAIN_METRICS if metric is not EXPLAINED)


def metric_named(name: str) -> Metric:
    """Also `iou_50` and its like, and any metric on the question's words, as `text_rho`."""
    listed = name.removeprefix("text_")
    listed = IOU.name if listed.startswith(f"{IOU.name}_") else listed
    return replace({metric.name: metric for metric in METRICS}[listed], name=name)
