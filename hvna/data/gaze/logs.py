"""Exports that are not tables, rewritten as tables: EyeLink's .asc, SMI's events, COCO-Search18."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice, pairwise
from math import inf
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from hvna.data.images import IMAGE_SUFFIXES
from hvna.data.tables import Table
from hvna.io import InputError, open_text, plain_suffix, read_json

_NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_FIXATION = re.compile(
    rf"EFIX\s+([LR])\s+({_NUMBER})\s+{_NUMBER}\s+({_NUMBER})\s+(\S+)\s+(\S+)\s+\S"
)
# A number before the text is how long ago the thing happened.
_MESSAGE = re.compile(rf"MSG\s+({_NUMBER})\s+(?:(-?\d+)\s+)?(.*)")
_SCREEN = re.compile(r"(?:DISPLAY|GAZE)_COORDS[\s=]+" + r"\s+".join([f"({_NUMBER})"] * 4))
_IMAGE = re.compile(rf"!V IMGLOAD\s+(FILL|CENTER|TOP_LEFT)\s+(.+?)((?:\s+{_NUMBER})*)")
_ONSET = re.compile(r"(?i)SYNCTIME|DISPLAY[ _]ON|(image|stim(ulus)?)_onset")
_BLANK = re.compile(r"(?i)!V CLEAR|DISPLAY[ _]OFF|blank_screen")
_SMI_HEADER = "Table Header for Fixations"
_SMI_STIMULUS = re.compile(r"# Message:\s*(.*\.[A-Za-z]\w{1,3})[\s,;]*$")  # a file of any kind

_Image = tuple[tuple[str, Any], ...]  # the columns of its name and place
_Spans = list[tuple[float, float]]


def rewrite_log(
    path: Path, is_studied: Callable[[str], bool], left_out: Counter[str]
) -> list[Table] | None:
    """The file's one table, or none for other JSON; None if the file is a table already.

    `is_studied` tells the names of the study's images. Rows that are dropped go into `left_out`.
    """
    suffix = plain_suffix(path)
    if suffix not in (".asc", ".json", ".txt"):
        return None
    with open_text(path) as file:
        if suffix == ".asc":
            return [_eyelink(path, file, is_studied, left_out)]
        start = file.read(10_000)
    if suffix == ".json":
        is_coco = sum(f'"{key}"' in start for key in ("subject", "task", "X", "Y")) > 2
        return [_coco_search(path, left_out)] if is_coco else []
    return [_smi(path, left_out)] if _SMI_HEADER in start else None


def _as_table(path: Path, rows: list[dict[str, Any]], preamble: str = "") -> Table:
    if not rows:
        raise InputError(f"{path} has no fixations. Export it again, with its events.")
    return Table(path, text=preamble + pd.DataFrame(rows, dtype=object).to_csv(index=False))


@dataclass
class _Trial:
    columns: dict[str, Any]
    fixations: list[tuple[str, float, float, str, str]] = field(default_factory=list)
    # When the display changed, and to which image, if to any.
    displays: list[tuple[float, _Image]] = field(default_factory=list)
    onsets: list[float] = field(default_factory=list)  # when the script says that it appeared

    def showings(self) -> dict[_Image, _Spans]:
        """When each image that was looked at was on the screen."""
        found: dict[_Image, _Spans] = defaultdict(list)
        for (low, image), (high, _) in pairwise([*self.displays, (inf, ())]):
            onset = next((time for time in self.onsets if low < time < high), low)
            found[image].append((onset, high))
        seen = {image: spans for image, spans in found.items() if image and self.time_in(spans)}
        # Some scripts name the image after the trial, or not at all.
        start = next(iter(self.onsets), -inf)
        end = next(
            (time for time, image in self.displays if time > start > -inf and not image), inf
        )
        return seen or {image: [(start, end)] for image in [*filter(None, found)] or [()]}

    def time_in(self, spans: _Spans) -> float:
        return sum(_overlap(spans, start, end) for _, start, end, *_ in self.fixations)

    def rows(self, image: _Image, spans: _Spans) -> Iterable[dict[str, Any]]:
        """Its fixations, cut to the image's time on the screen."""
        for index, (eye, start, end, x, y) in enumerate(self.fixations):
            if duration := _overlap(spans, start, end):
                own = {"X": x, "Y": y, "START": max(start, spans[0][0]), "DURATION": duration}
                named = {f"CURRENT_FIX_{key}": value for key, value in own.items()}
                named |= {"CURRENT_FIX_INDEX": index, "EYE_USED": eye}
                yield named | dict(image) | self.columns


def _overlap(spans: _Spans, start: float, end: float) -> float:
    return sum(max(0, min(high, end) - max(low, start)) for low, high in spans)


def _rows_on_images(
    path: Path, trials: list[_Trial], is_studied: Callable[[str], bool]
) -> Iterable[dict[str, Any]]:
    """A trial may also show a cross, its question and a screen for the answer."""
    shown = [(trial, trial.showings()) for trial in trials]
    names = {image: image[0][1] for _, showings in shown for image in showings if image}
    studied = {image for image, name in names.items() if is_studied(name)}
    for trial, showings in shown:
        times = {image: trial.time_in(spans) for image, spans in showings.items()}
        longest, *others = sorted(times, key=times.__getitem__, reverse=True)
        if others and not studied and times[others[0]] > times[longest] / 4:
            raise InputError(
                f"{path}: a trial shows both {names[longest]} and {names[others[0]]}, and neither "
                "is an image of the study. Give the images the names that they have there."
            )
        for image in [image for image in showings if image in studied] or [longest]:
            yield from trial.rows(image, showings[image])


def _eyelink(
    path: Path, lines: Iterable[str], is_studied: Callable[[str], bool], left_out: Counter[str]
) -> Table:
    """With the columns of Data Viewer's fixation report."""
    trials, screen = [_Trial({})], dict[str, float]()
    is_open, fixations = False, 0
    for number, line in enumerate(lines, 1):
        if line.startswith("EFIX"):
            if not (found := _FIXATION.match(line)):
                raise InputError(f"{path}, line {number}: a fixation is cut off. Convert it again.")
            fixations += 1
            if is_open or len(trials) == 1:
                eye, start, duration, x, y = found.groups()
                end = float(start) + float(duration)
                trials[-1].fixations.append((eye, float(start), end, x, y))
        elif line.startswith("MSG") and (found := _MESSAGE.match(line)):
            time, text = float(found[1]) - int(found[2] or 0), found[3].strip()
            if text.startswith("TRIALID"):
                trials.append(_Trial({"TRIALID": text.removeprefix("TRIALID").strip()}))
                is_open = True
            elif text.startswith(("TRIAL_RESULT", "TRIAL OK")):
                is_open = False
            elif variable := re.fullmatch(r"!V TRIAL_VAR\s+(\S+)\s*(.*)", text):
                trials[-1].columns[variable[1]] = variable[2]
            elif corners := _SCREEN.match(text):
                left, top, right, bottom = map(float, corners.groups())
                screen = {"screen_width": right - left + 1, "screen_height": bottom - top + 1}
            elif _ONSET.match(text):
                trials[-1].onsets.append(time)
            elif _BLANK.match(text):
                trials[-1].displays.append((time, ()))
            elif image := _IMAGE.fullmatch(text):
                trials[-1].displays.append((time, _image_columns(image, screen)))
    known: dict[str, Any] = {f"TRIAL_IMAGE_{key}": value for key, value in screen.items()}
    known |= {"DATA_FILE": path.name[: path.name.lower().rindex(".asc")]}
    rows = [row | known for row in _rows_on_images(path, trials[1:] or trials, is_studied)]
    left_out["fixations_between_images"] += max(0, fixations - len(rows))
    return _as_table(path, rows)


def _image_columns(message: re.Match[str], screen: dict[str, float]) -> _Image:
    """`FILL file`, or `CENTER` or `TOP_LEFT` and `file x y [width height]`."""
    box = [0, 0, *screen.values()] if message[1] == "FILL" and screen else message[3].split()
    place = dict(zip(("left", "top", "width", "height"), box, strict=False))
    place["centred"] = int(message[1] == "CENTER")
    return ("IMGLOAD", message[2]), *((f"TRIAL_IMAGE_{key}", at) for key, at in place.items())


def _smi(path: Path, left_out: Counter[str]) -> Table:
    """Each kind of event has a header of its own, and a message names a trial's stimuli."""
    with open_text(path) as file:
        lines = file.read().splitlines()
    at = next(at for at, line in enumerate(lines) if _SMI_HEADER in line)
    header = "".join(lines[at + 1 : at + 2])
    delimiter = next((mark for mark in "\t;" if mark in header), ",")
    named = re.search(r"^Stimulus:\s*(.*)", "\n".join(lines[:at]), re.MULTILINE)
    stimulus = usual = named[1] if named else ""
    trial = None
    # Other lines stay as blanks, so that a message about a row has the file's line number.
    kept = [*lines[: at + 1], f"Stimulus{delimiter}{header}"]
    for line in islice(lines, at + 2, None):
        number = line.split(delimiter, 2)[1:2]
        if line.startswith(("Fixation", "UserEvent")) and number != trial:
            trial, stimulus = number, usual
        if message := _SMI_STIMULUS.search(line):
            is_image = message[1].lower().endswith(IMAGE_SUFFIXES) or message[1] == usual
            stimulus = message[1] if is_image else ""
        kept.append(f'"{stimulus}"{delimiter}{line}' if line.startswith("Fixation") else "")
        is_known = line.startswith(("Fixation", "Table Header", "Event Type")) or not line.strip()
        left_out["rows_of_other_events"] += not is_known
    return Table(path, text="\n".join(kept))


class _Scanpath(msgspec.Struct, gc=False):
    name: str
    subject: int | str
    task: str
    X: list[float]
    Y: list[float]
    T: list[float]
    correct: int | None = None


def _coco_search(path: Path, left_out: Counter[str]) -> Table:
    """COCO-Search18 (Chen et al. 2021). Copies cut at the target keep the later durations."""
    rows = []
    for place, one in enumerate(read_json(path, list[_Scanpath]), 1):
        if not len(one.X) == len(one.Y) <= len(one.T):
            raise InputError(f"{path}: X, Y and T of entry {place} do not match. Get it again.")
        left_out["durations_without_position"] += len(one.T) - len(one.X)
        trial = {"question_id": f"{one.task}_{Path(one.name).stem}", "viewer": one.subject}
        rows += [
            trial | {"x": x, "y": y, "duration": time, "correct": one.correct, "fixation_id": at}
            for at, (x, y, time) in enumerate(zip(one.X, one.Y, one.T, strict=False))
        ]
    return _as_table(path, rows)
