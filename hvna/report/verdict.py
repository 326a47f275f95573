"""What a run's information gain means, in plain words."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from hvna.analysis.run_info import Counts, RunInfo
from hvna.analysis.statistics import LEVEL
from hvna.analysis.summary import MIN_VIEWERS
from hvna.metrics import ACCURACY, BEYOND_EDGES, EXPLAINED, INFORMATION_GAIN, MIN_IMAGES, Metric
from hvna.report.methods import name_attention, name_gaze
from hvna.report.score_table import row_of, shown_metrics
from hvna.report.text_tables import interval, listed, p_value

Outcome = Literal["yes", "tiny", "no sign", "cannot tell"]

TINY = 0.02  # bits
_TOO_FEW = f"Cannot tell from fewer than {MIN_IMAGES} images"


@dataclass(frozen=True)
class Finding:
    question: str
    answer: Outcome
    words: str
    evidence: str = ""

    @property
    def holds(self) -> bool:
        return self.answer in ("yes", "tiny")

    def __str__(self) -> str:
        return f"{self.question} {self.words}{f': {self.evidence}' if self.evidence else ''}."


def is_clear(difference: float, low: float, high: float, p: float) -> bool:
    """The test and the interval must agree, so that no sentence contradicts its own numbers."""
    return bool(p <= LEVEL and (low > 0 if difference > 0 else high < 0))


def standing(metric: Metric, difference: float, low: float, high: float, p: float) -> int:
    """Of a difference between runs: 1 if it is clearly for the better, -1 for the worse, else 0."""
    if not is_clear(difference, low, high, p):
        return 0
    return 1 if (difference > 0) == metric.higher_is_better else -1


def dissent(standings: dict[Metric, int]) -> str:
    """The clear differences in attention that information gain does not share, or nothing."""
    if INFORMATION_GAIN not in standings:
        return ""
    others = {
        word: [
            metric.name
            for metric, found in standings.items()
            if found == side != standings[INFORMATION_GAIN]
            and metric.needs not in ("calibration", "probes", "answers")
            and not metric.name.startswith("text_")
        ]
        for word, side in (("better", 1), ("worse", -1))
    }
    return ", and ".join(f"{word} by {listed(names)}" for word, names in others.items() if names)


def _is_ahead(row: Any) -> bool:
    return row["lead"] > 0 and is_clear(*row[["lead", "lead_low", "lead_high", "p"]])


def _describe_difference(row: Any, over: str) -> str:
    bounds = interval({"low": row["lead_low"], "high": row["lead_high"]})
    return f"{row['lead']:+z.3f} bits {bounds} {over}, {p_value(row['p'])}"


def _test(question: str, differences: dict[str, Any], also: tuple[Any, ...] = ()) -> Finding:
    """Yes if each of `differences`, which are shown, and of `also` is clearly above 0."""
    rows = [*differences.values(), *also]
    if any(row is None or row["images"] < MIN_IMAGES for row in rows):
        return Finding(question, "cannot tell", _TOO_FEW)
    evidence = "; ".join(_describe_difference(row, over) for over, row in differences.items())
    if all(map(_is_ahead, rows)):
        if min(row["lead"] for row in rows) < TINY:
            return Finding(question, "tiny", "Yes, but by a tiny amount", evidence)
        return Finding(question, "yes", "Yes", evidence)
    words = "No sign of it"
    if all(map(_is_ahead, differences.values())):
        words = "Not clearly, since it does not clearly predict gaze at all"
    elif all(row["lead"] > 0 and (row["p"] <= LEVEL or row["lead_low"] > 0) for row in rows):
        words = "Not clearly, since the test and the interval disagree"
    return Finding(question, "no sign", words, evidence)


def findings(summary: pd.DataFrame, counts: Counts | None = None) -> dict[str, Finding]:
    """The verdict's four questions, then the further ones that this study can answer."""
    gain, swapped = row_of(summary, "image"), row_of(summary, "swapped")
    # A good fixed map can beat a centre bias that few images estimate, but not its own shuffle.
    found = {
        "predicts_gaze": _test(
            "Does it predict gaze beyond where people usually look?",
            {"over the centre bias": gain, "over its own maps of other images": swapped},
        )
    }
    question, edges = "Does it predict gaze beyond the image's edges?", row_of(summary, "edges")
    if "edges" in summary.index.get_level_values(0):
        alone = "" if edges is None else f", which alone gain {edges['mean']:z.3f}"
        added = {f"when added to the edges{alone}": row_of(summary, "image", BEYOND_EDGES)}
        found["beyond_edges"] = _test(question, added, (gain, swapped))
    else:
        found["beyond_edges"] = Finding(question, "cannot tell", "Cannot tell without the images")
    question = "Does it depend on the question?"
    if "swapped_question" in summary.index.get_level_values(0):
        others = {
            "over its maps of the image's other questions": row_of(summary, "swapped_question")
        }
        found["depends_on_question"] = _test(question, others, (gain,))
    else:
        words = "Cannot tell without several questions on one image"
        found["depends_on_question"] = Finding(question, "cannot tell", words)
    found["explained"] = _share(
        summary, counts.median_viewers if counts else None, found["predicts_gaze"]
    )

    further = {
        "depends_on_image": _test(
            "Does it depend on the image when the wording is the same?",
            {"over its maps of other images for that wording": row_of(summary, "swapped_image")},
            (gain,),
        ),
        "beyond_boxes": _test(
            "Does it predict gaze better than its tokens' boxes alone?",
            {"over equal weights on them": row_of(summary, "uniform")},
            (gain,),
        ),
        "predicts_reading": _test(
            "Does it predict the reading of the question beyond word length?",
            {"over word length": row_of(summary, "text")},
        ),
        "right_with_gain": _right_with_gain(summary),
    }
    return found | {key: one for key, one in further.items() if one.answer != "cannot tell"}


def _right_with_gain(summary: pd.DataFrame) -> Finding:
    question = "Is it right more often where it looks as people do?"
    high, low = (row_of(summary, block, ACCURACY) for block in ("high_gain", "low_gain"))
    if high is None or pd.isna(high["lead_low"]):
        return Finding(question, "cannot tell", _TOO_FEW)
    bounds = interval({"low": high["lead_low"], "high": high["lead_high"]}, 1)
    evidence = (
        f"{high['mean']:.1f}% of the half of the questions with more gain, and {low['mean']:.1f}% "
        f"of the rest, which is {high['lead']:+z.1f} points {bounds}, {p_value(high['p'])}"
    )
    if not is_clear(*high[["lead", "lead_low", "lead_high", "p"]]):
        return Finding(question, "no sign", "No sign of it", evidence)
    if high["lead"] < 0:
        return Finding(question, "no sign", "No, less often", evidence)
    return Finding(question, "yes", "Yes", evidence)


def _share(summary: pd.DataFrame, viewers: float | None, predicts: Finding) -> Finding:
    question = "What share of the explainable gaze does it explain?"
    share, ceiling = row_of(summary, "image", EXPLAINED), row_of(summary, "ceiling")
    if share is not None:
        words = f"{share['mean']:z.0%} [{share['low']:z.0%}, {share['high']:z.0%}]"
        evidence = f"the other viewers' gaze gains {ceiling['mean']:.3f} bits {interval(ceiling)}"
        unclear = "" if predicts.holds else ", which is not clearly more than a blind map's"
        return Finding(question, predicts.answer, words + unclear, evidence)
    evidence = ""
    if not viewers:
        words = "Cannot tell without each viewer's own gaze"
    elif viewers < MIN_VIEWERS:
        words = f"Cannot tell from a median of {viewers:g} viewer{'s' * (viewers != 1)} a question"
        evidence = f"with fewer than {MIN_VIEWERS}, the others' gaze is far too low a ceiling"
    elif ceiling is None or ceiling["images"] < MIN_IMAGES:
        words = _TOO_FEW
    else:
        words, evidence = "Cannot tell", "the viewers do not clearly predict each other"
    return Finding(question, "cannot tell", words, evidence)


def plain_answer(summary: pd.DataFrame, run: RunInfo) -> str:
    """For a reader who knows none of the terms."""
    subject, people = name_attention(run), "simulated viewers" if run.simulated else "people"
    answer = findings(summary, run.counts)["predicts_gaze"].answer
    if answer == "cannot tell":
        return f"There are too few images to say whether {subject} follows where {people} look."
    if answer == "no sign":
        return f"There is no clear sign that {subject} follows where {people} look."
    start = (
        f"{f'T{subject[1:]}' if subject.startswith('the ') else subject} predicts where {people}"
    )
    if answer == "tiny":
        return f"{start} look, but barely."
    if (share := row_of(summary, "image", EXPLAINED)) is None:
        return f"{start} look. This study cannot say how that compares with their own agreement."
    return f"{start} look, {share['mean']:.0%} as well as they predict each other."


def headline(summary: pd.DataFrame, run: RunInfo) -> str:
    """The verdict in a sentence or two."""
    subject, gaze, found = (
        name_attention(run),
        name_gaze(run.simulated),
        findings(summary, run.counts),
    )
    if (answer := found["predicts_gaze"].answer) == "cannot tell":
        return f"There are too few images to say whether {subject} predicts {gaze}."
    subject = f"T{subject[1:]}" if subject.startswith("the ") else subject
    if answer == "no sign":
        return f"{subject} does not clearly predict {gaze} beyond where people usually look."
    bits = row_of(summary, "image")["mean"]
    size = (
        f"but only by a tiny amount ({bits:.3f} bits)"
        if answer == "tiny"
        else f"by {bits:.2f} bits"
    )
    text = f"{subject} predicts {gaze} beyond where people usually look, {size}"
    if (share := row_of(summary, "image", EXPLAINED)) is not None:
        text += f", which is {share['mean']:.0%} of the explainable gaze"
    if found["beyond_edges"].answer == "no sign":
        return f"{text}. It does not clearly add to the image's edges."
    if (edges := row_of(summary, "edges")) is not None and edges["lead_high"] < 0:
        return f"{text}. The image's edges alone do better."
    return f"{text}."


def disagreement(summary: pd.DataFrame, predicts: Finding) -> list[str]:
    """A sentence on the metrics whose test against the centre baseline says the opposite."""
    if predicts.answer == "cannot tell":
        return []

    opposite = []
    for metric in shown_metrics(summary):
        if metric != INFORMATION_GAIN and (centre := row_of(summary, "centre", metric)) is not None:
            ours, theirs = row_of(summary, "image", metric)["mean"], centre["mean"]
            is_ahead = (ours > theirs) == metric.higher_is_better
            if centre["p"] <= LEVEL and is_ahead != predicts.holds:
                opposite.append(f"{metric.name} ({ours:z.2f} against {theirs:z.2f})")
    if not opposite:
        return []
    start = f"By {listed(opposite)} the model is"
    if predicts.holds:
        return [
            f"{start} behind the centre baseline, which disagrees with the verdict. Such metrics "
            "take a map as it is, so they also judge how sharp it is and whether it favours the "
            "centre; information gain fits both first."
        ]
    return [
        f"{start} ahead of the centre baseline, which disagrees with the verdict. A map that knows "
        "nothing of the image can be ahead of that fixed shape too."
    ]
