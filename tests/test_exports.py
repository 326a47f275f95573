"""Eye trackers' exports as they are saved, and the account of what was read."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from hvna.core.errors import InputError
from hvna.core.params import ResizeParams
from hvna.core.preset import GazeSettings
from hvna.gaze.readers import open_gaze
from hvna.report.account import describe_reading
from tests import exports
from tests.exports import QUESTIONS, SIZE, TRUTH, WRITERS, write
from tests.helpers import hvna


def read(folder, questions=QUESTIONS, size=SIZE, **settings):
    source = open_gaze(folder, GazeSettings(format="table", **settings), questions)
    asked = [one for one in source.question_ids if one in set(questions["question_id"])]
    return source.read(dict.fromkeys(asked, size), 14, ResizeParams())


def assert_is_the_truth(fixations):
    rows = fixations.assign(x=fixations["x"] * SIZE[0], y=fixations["y"] * SIZE[1])
    rows["start"] -= rows.groupby(["question_id", "viewer"])["start"].transform("min")
    ours, theirs = (
        one.sort_values(["question_id", "viewer", "start"])
        for one in (rows, TRUTH.astype({"x": float, "y": float, "start": float, "duration": float}))
    )
    pd.testing.assert_frame_equal(
        ours[TRUTH.columns].reset_index(drop=True), theirs.reset_index(drop=True), check_dtype=False
    )


LEFT_OUT = {
    "pro_lab": {"repeated_samples": 32, "rows_of_other_events": 16},
    "studio_3": {"notes_below_table": 4},
    "studio_2": {"files_not_read": 2},
    "eyelink_asc": {"fixations_between_images": 4, "fixations_of_other_eye": 16},
    "smi_events": {"rows_of_other_events": 20, "fixations_of_other_eye": 16},
    "smi_statistics": {"rows_of_other_events": 16},
    "gazepoint": {"repeated_samples": 16, "rows_marked_invalid": 16, "files_not_read": 1},
    "pupil_core": {"repeated_samples": 16, "rows_marked_invalid": 4, "files_not_read": 2},
    "event_table": {"rows_of_other_events": 16},
    "workbook": {"files_not_read": 1},
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_export_gives_the_same_fixations_and_accounts_for_the_rest(tmp_path, name):
    gaze = read(tmp_path, **WRITERS[name](tmp_path) or {})
    assert_is_the_truth(gaze.fixations)
    assert +Counter(gaze.left_out) == LEFT_OUT.get(name, {})


def test_coco_search18(tmp_path):
    exports.coco_search(tmp_path)
    gaze = read(tmp_path, pd.DataFrame({"question_id": ["cup_7", "cup_3"], "image_id": ["a", "b"]}))
    rows = gaze.fixations.assign(question_id=gaze.fixations["question_id"].str[4:])
    assert_is_the_truth(rows.assign(start=450 * (np.arange(16) % 4)))
    assert gaze.left_out["durations_without_position"] == 4


@pytest.mark.parametrize("time", ["Recording timestamp [μs]", "Recording timestamp"])
def test_tobiis_microseconds(tmp_path, time):
    exports.pro_lab(tmp_path, 1000, time)
    assert_is_the_truth(read(tmp_path).fixations)


def test_a_mapping_from_an_older_export_still_works(tmp_path):
    exports.pro_lab(tmp_path)
    columns = {"x": "Fixation point X", "y": "Fixation point Y", "duration": "Gaze event duration"}
    assert_is_the_truth(read(tmp_path, columns=columns).fixations)
    with pytest.raises(InputError, match=r"elsewhere than gaze\.screen"):
        read(tmp_path, screen=(1920, 1080), shown="fitted")
    with pytest.raises(InputError, match="stimulus was 1280x960 pixels, but its image is 640x640"):
        read(tmp_path, size=(640, 640))


TOBII = "Recording timestamp [ms]\tParticipant name\tRecording name\tPresented Stimulus name\t"
TOBII += "Eye movement type\tGaze event duration\tEye movement type index\t"
TOBII += "Fixation point X (MCSnorm)\tFixation point Y (MCSnorm)"


def samples(recording, *events):
    """A row every 10 ms of each stimulus, its first and last times, and its event."""
    return [
        [time, "P1", recording, stimulus, *event]
        for stimulus, first, last, event in events
        for time in range(first, last + 1, 10)
    ]


@pytest.mark.parametrize("exported", [("cross", "7", ""), ("7",)])
def test_a_fixation_weighs_only_its_time_on_the_image(tmp_path, exported):
    began, ended = ("Fixation", 3192, 1, 0.5, 0.5), ("Fixation", 900, 2, 0.25, 0.25)
    events = [("cross", 8, 3148, began), ("7", 3150, 3190, began)]
    events += [("7", 3200, 3220, ("Saccade", 30, 1, "", "")), ("7", 3230, 3420, ended)]
    events += [("", 3430, 4120, ended)]
    write(
        tmp_path / "a.tsv", [TOBII, *samples("r", *(one for one in events if one[0] in exported))]
    )
    # Where the export stops with the image, it does not say when the image went.
    assert read(tmp_path).fixations["duration"].tolist() == [50, 200 if "" in exported else 900]


def test_the_files_ids_decide_what_one_fixation_is(tmp_path):
    rows = [f"7,a,{index},{x},50,200" for index, x in ((1, 64), (2, 64), (3, 60), (3, 68), (4, 64))]
    write(tmp_path / "a.csv", ["question_id,viewer,fixation_id,x,y,duration", *rows])
    assert read(tmp_path).fixations["x"].tolist() == [0.1] * 4


def test_ids_that_pandas_saved_as_floats(tmp_path):
    TRUTH.astype({"question_id": float}).to_csv(tmp_path / "a.csv")
    assert_is_the_truth(read(tmp_path).fixations)


def test_two_recordings_of_one_viewer_are_kept_and_a_copy_is_refused(tmp_path):
    for name, stimulus in (("first", "7"), ("second", "3"), ("third", "3")):
        events = [("Eyetracker Calibration", 0, 90, ("Fixation", 100, 1, 0.5, 0.5))]
        events.append((stimulus, 100, 290, ("Fixation", 200, 2, 0.25, 0.25)))
        write(tmp_path / f"{name}.tsv", [TOBII, *samples(name, *events)])
    assert read(tmp_path).fixations["question_id"].tolist() == ["7", "3", "3"]
    shutil.copy(tmp_path / "first.tsv", tmp_path / "first copy.tsv")
    with pytest.raises(InputError, match="both have viewer P1 on question 7"):
        read(tmp_path)


def test_every_file_is_read_or_named(tmp_path):
    for viewer, name in (("P1", "P1.csv"), ("P2", "notes_P2.csv")):
        TRUTH[TRUTH["viewer"] == viewer].to_csv(tmp_path / name, index=False)
    write(tmp_path / "P1.csv", [(tmp_path / "P1.csv").read_text(), "7,P1,900,5,90,2000"])
    (tmp_path / "README.txt").write_bytes("März".encode("cp1252"))
    (tmp_path / "P3.edf").write_bytes(b"\0")
    gaze = read(tmp_path, QUESTIONS[:1])
    assert describe_reading(gaze.maps.notes, gaze.left_out) == [
        "Read 2 gaze files: 17 fixations of 2 viewers. Durations weight the fixations in the maps.",
        "Left out 9 of those fixations (52.9%): 8 on questions that are not scored and 1 off the "
        "image.",
        "Left out, files not read: 2 (P3.edf, README.txt).",
    ]
    write(tmp_path / "P4.csv", ["7,P4,30,50,90,0"])
    with pytest.raises(InputError, match=r"P4\.csv has no column"):
        read(tmp_path)


def report(folder, **columns):
    rows = pd.DataFrame({"TRIAL_INDEX": [1, 2, 3], **columns})
    rows = rows.assign(RECORDING_SESSION_LABEL="a", CURRENT_FIX_X=50, CURRENT_FIX_Y=50)
    rows.to_csv(folder / "report.txt", sep="\t", index=False)


NUMBERED = pd.DataFrame({"question_id": ["1", "2", "3"], "image_id": ["a", "b", "b"]})


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, "123"),
        ({"item": [3, 1, 2]}, "312"),
        ({"block": [1, 1, 1]}, "123"),
        ({"image": ["a.png", "b.png", "b.png"]}, "123"),
        ({"image": ["b.png", "a.png", "b.png"]}, "name different questions"),
        ({"sentence": ["x", "y", "z"]}, "TRIAL_INDEX only counts the trials"),
        ({"item": [3, 1, 2], "list": [2, 3, 1]}, "item and list name different questions"),
    ],
)
def test_a_trials_number_is_its_question_only_if_nothing_says_otherwise(
    tmp_path, columns, expected
):
    report(tmp_path, **columns)
    if expected.isdigit():
        assert "".join(read(tmp_path, NUMBERED).fixations["question_id"]) == expected
    else:
        with pytest.raises(InputError, match=expected + r".*gaze\.columns\.question_id"):
            read(tmp_path, NUMBERED)


def test_what_a_file_cannot_say_is_asked_for(tmp_path):
    exports.studio_3(tmp_path)
    with pytest.raises(InputError, match=r"does not say whose gaze it is.*gaze\.files"):
        read(tmp_path)
    with pytest.raises(InputError, match="does not say which question"):
        read(tmp_path, files="rec_{viewer}_fix_*.tsv")
    assert len(read(tmp_path, QUESTIONS[:1], files="rec_{viewer}_fix_7.tsv").fixations) == 8
    exports.studio_2(tmp_path / "two")
    with pytest.raises(InputError, match=r"'kitchen\.jpg' could be question 7, 3"):
        read(tmp_path / "two", QUESTIONS.assign(image_id="kitchen"))


# The folder, its gaze, what its files cannot say, and cc from plain NumPy.
CASES = [
    ("prolab-current-header", "export.tsv", [], 0.067),
    ("score-screen-offset", "export.tsv", [], 0.208),
    ("ids-in-file-name", "gaze", ["files=rec_{viewer}_fix_{question_id}.tsv"], 0.090),
    ("viewer-in-preamble", "gaze", [], -0.103),
    ("eyelink-asc", "gaze", [], 0.067),
    ("smi-events", "gaze", [], 0.067),
    ("gazepoint-fractions", "gaze", [], 0.067),
    ("pupil-surface", "gaze", [], -0.103),
    ("coco-search18-json", "fixations.json", [], 0.067),
    (
        "saccade-rows",
        "events.csv",
        ["columns={x: x_cord, y: y_cord, question_id: trial_id}"],
        0.067,
    ),
    ("duration-called-T", "fixations.csv", [], 0.090),
    ("duration-called-T", "fixations.csv", ["columns.duration=T"], 0.067),
    ("xlsx-in-folder", "gaze", [], 0.067),
    ("log-density", "fixations.csv", [], 0.067),
    ("jpeg-maps", "human", [], -0.104),
]


@pytest.mark.parametrize(("case", "human", "settings", "cc"), CASES)
def test_the_reference_cases(reference, tmp_path, monkeypatch, case, human, settings, cc):
    monkeypatch.chdir(reference / "cases" / case)
    options = [f"-Sgaze.{one}" for one in settings]
    options += ["--images", "images", "--questions", "questions.csv"] * (human != "human")
    result = hvna("score", "--machine", "maps", "--human", human, "--out", tmp_path, *options)
    assert result.exit_code == 0, result.output
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["image"]["cc"] == pytest.approx(cc, abs=0.002)
    assert ("No durations are used" in result.output) == (cc == 0.090)


def test_the_reference_case_in_microseconds(reference):
    questions = pd.DataFrame({"question_id": ["1", "2"], "image_id": ["im0", "im1"]})
    rows = read(reference / "cases/start-in-microseconds/export.tsv", questions).fixations
    starts = rows["start"] - rows.groupby(["question_id", "viewer"])["start"].transform("min")
    assert np.bincount((starts // 1000).astype(int), minlength=4).tolist() == [13, 9, 10, 0]
