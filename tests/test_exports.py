"""Eye trackers' exports as they are saved, and the account of what was read."""

import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from hvna.analysis.run_info import GazeInfo
from hvna.data.gaze.formats import open_gaze
from hvna.data.gaze.settings import GazeSettings
from hvna.io import InputError
from hvna.maps.settings import ResizeSettings
from hvna.report.cautions import describe_reading
from tests import exports
from tests.exports import QUESTIONS, SIZE, TRUTH, WRITERS, write
from tests.helpers import hvna


def read(folder, questions=QUESTIONS, size=SIZE, **settings):
    source = open_gaze(folder, GazeSettings(format="table", **settings), questions)
    asked = [one for one in source.question_ids if one in set(questions["question_id"])]
    return source.read(dict.fromkeys(asked, size), 14, ResizeSettings())


def assert_is_the_truth(fixations):
    rows = fixations.assign(x=fixations["x"] * SIZE[0], y=fixations["y"] * SIZE[1])
    rows = rows.astype({"question_id": "str", "viewer": "str"})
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
    "eyelink_asc": {"fixations_between_images": 4, "rows_of_other_eye": 16},
    "smi_events": {"rows_of_other_events": 20, "rows_of_other_eye": 16},
    "smi_statistics": {"rows_of_other_events": 16},
    "gazepoint": {"repeated_samples": 16, "rows_marked_invalid": 16, "files_not_read": 1},
    "pupil_core": {"repeated_samples": 16, "rows_marked_invalid": 4, "files_not_read": 2},
    "event_table": {"rows_of_other_events": 16},
    "workbook": {"files_not_read": 1},
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("at_once", [50_000, 4])  # a table of several blocks is held otherwise
def test_every_export_gives_the_same_fixations_and_accounts_for_the_rest(
    tmp_path, monkeypatch, name, at_once
):
    monkeypatch.setattr("hvna.data.tables.ROWS_AT_ONCE", at_once)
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


def test_a_table_of_both_eyes_samples_with_its_saccades_last(tmp_path):
    header = "question_id,viewer,fixation_id,eye,kind,valid,x,y"
    samples = ["7,a,1,L,fixation,1,64,48", "7,a,1,R,fixation,1,128,48"] * 2500
    rest = ["7,a,2,R,fixation,0,9,9", "7,a,3,R,saccade,1,9,9"]
    write(tmp_path / "a.csv", [header, *samples, *rest])
    assert read(tmp_path).fixations[["x", "y"]].to_numpy().tolist() == [[0.2, 0.1]]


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
    assert describe_reading(GazeInfo(**gaze.maps.metadata), gaze.left_out) == [
        "Read 2 gaze files: 17 fixations of 2 viewers. Durations weight the fixations in the maps.",
        "Left out 9 of those fixations (52.9%): 8 on questions that are not scored (3) and 1 off "
        "the image.",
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
        ({"item": [3, 1, 2], "Trial_Index_": [1, 2, 3]}, "312"),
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


def asked(**images):
    return pd.DataFrame({"question_id": [key[1:] for key in images], "image_id": images.values()})


@pytest.mark.parametrize(
    ("columns", "questions", "expected"),
    [
        ({"image_id": [3, 1, 2]}, asked(q1="2", q2="3", q3="1"), "231"),
        ({"item": [3, 1, 2]}, asked(q1="2", q2="3", q3="1"), "whose item differs"),
        ({"file": ["b.jpg", "1.jpg", "c.jpg"]}, asked(q1="a", q2="b", q3="c"), "23"),
        ({"TRIAL_INDEX": [4, 5, 6], "shown": ["b", "1", "c"]}, asked(q1="a", q2="b", q3="c"), "23"),
        ({"file": ["2.jpg", "1.jpg", "3.jpg"]}, asked(q1="2", q2="x", q3="y"), "name different"),
        ({"file": ["y/a.jpg", "x/a.jpg", "z/a.jpg"]}, asked(q1="x/a", q2="y/a"), "21"),
        ({"file": ["try/a.jpg", "x/a.jpg", "b.jpg"]}, asked(q1="a", q2="b"), "could be the image"),
    ],
)
def test_a_name_is_an_images_or_a_questions_and_a_filler_is_neither(
    tmp_path, columns, questions, expected
):
    report(tmp_path, **columns)
    if expected.isdigit():
        assert "".join(read(tmp_path, questions).fixations["question_id"]) == expected
    else:
        with pytest.raises(InputError, match=expected):
            read(tmp_path, questions)


def test_a_users_table_may_name_images(tmp_path):
    rows = TRUTH.assign(question_id=TRUTH["question_id"].map(exports.IMAGE_OF))
    rows.rename(columns={"question_id": "image"}).to_csv(tmp_path / "a.csv")
    assert_is_the_truth(read(tmp_path).fixations)
    rows.rename(columns={"question_id": "scene"}).to_csv(tmp_path / "a.csv")
    assert_is_the_truth(read(tmp_path, columns={"image": "scene"}).fixations)
    for image, part in rows.groupby("question_id"):
        part.drop(columns="question_id").to_csv(tmp_path / f"on_{image}.csv")
    assert_is_the_truth(read(tmp_path, files="on_{image}.csv").fixations)


def trial(folder, *events):
    """A recording with a fixation of 100 ms at each number, and a message at each word."""
    lines = ["MSG 0 DISPLAY_COORDS 0 0 639 479", "MSG 1 TRIALID 1", "MSG 2 !V TRIAL_VAR item 7"]
    for time, event in zip(range(100, 10_000, 100), events, strict=False):
        text = f"!V IMGLOAD FILL {event}" if str(event).endswith(".png") else event
        fixation = f"EFIX R {time} {time + 99} 100 {event} 240 9"
        lines.append(f"MSG {time} {text}" if isinstance(event, str) else fixation)
    write(folder / "P1.asc", lines)


@pytest.mark.parametrize(
    "events",
    [
        ("question.png", 9, 9, 9, "kitchen.png", 64, 128, "answer.png", 9, 9, 9),
        ("kitchen.png", 64, "mask.png", 9, "kitchen.png", 128),
        ("kitchen.png", 9, "SYNCTIME", 64, 128, "!V CLEAR 0 0 0", 9),
        (9, "DISPLAY_ON", 64, 128, "blank_screen", 9),
        (9, "image_onset", 64, 128, "blank_screen", 9, "kitchen.png"),
    ],
)
def test_an_eyelink_trial_counts_while_its_image_is_shown(tmp_path, events):
    trial(tmp_path, *events)
    assert read(tmp_path).fixations[["question_id", "x"]].to_numpy().tolist() == [
        ["7", 0.1],
        ["7", 0.2],
    ]


def test_an_eyelink_trial_of_two_unknown_images_is_refused(tmp_path):
    trial(tmp_path, "one.png", 9, 9, "two.png", 64)
    with pytest.raises(InputError, match=r"shows both one\.png and two\.png"):
        read(tmp_path)


@pytest.mark.parametrize("change", ["UserEvent\t2\t2\t9\t# Message: thanks.rtf", ""])
def test_smis_image_ends_with_the_next_stimulus_or_trial(tmp_path, change):
    exports.smi_events(tmp_path)
    path, later = tmp_path / "run 1 Events.txt", [2 if change else 3, 9, 2e7, 3e7, 1e5, 9, 9]
    write(path, [path.read_text(), change, ["Fixation R", *later]])
    assert_is_the_truth(read(tmp_path).fixations)


@pytest.mark.parametrize(
    ("title", "kept", "dropped"),
    [("event", "F", "S"), ("eye", "right_eye", "left_eye"), ("eye", 1, 0), ("valid", 1, 0)],
)
def test_codes_for_rows_that_are_not_used(tmp_path, title, kept, dropped):
    rows = [TRUTH.assign(**{title: kept}), TRUTH.assign(x=9, **{title: dropped})]
    pd.concat(rows).to_csv(tmp_path / "a.csv")
    assert_is_the_truth(read(tmp_path).fixations)


@pytest.mark.parametrize("x", ["CURRENT_FIX_X", "Fixation point X", "FPOGX"])
def test_a_trackers_positions_in_a_users_table(tmp_path, x):
    rows = TRUTH.assign(x=TRUTH["x"] / 640, y=TRUTH["y"] / 480)
    titles = {"x": x, "y": x[:-1] + "Y", "viewer": "subject"}
    rows.rename(columns=titles).to_csv(tmp_path / "all.csv", index=False)
    assert_is_the_truth(read(tmp_path, units="fractions").fixations)


def test_files_with_no_rows_are_named_and_an_assumed_frame_is_said(tmp_path):
    exports.gazepoint(tmp_path)
    write(tmp_path / "P1_fixations.csv", ["MEDIA_ID,FPOGX,FPOGY"])
    write(tmp_path / "P3_all_gaze.csv", ["MEDIA_ID,FPOGX,FPOGY"])
    gaze = read(tmp_path, files="*_all_gaze.csv")
    assert_is_the_truth(gaze.fixations)
    account = " ".join(describe_reading(GazeInfo(**gaze.maps.metadata), gaze.left_out))
    assert "P3_all_gaze.csv" in account
    assert "taken to have filled the screen" in account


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
