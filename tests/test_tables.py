"""A user's two tables, as they are really saved."""

from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from hvna.data.gaze.exports import open_fixations
from hvna.data.gaze.settings import GazeSettings
from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings
from hvna.data.sheets import read_columns
from hvna.data.tables import Table
from hvna.io import InputError
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings

CLEAN = "question_id,viewer,x,y,duration\n007,a,20.5,1030,200\n007,b,80.25,10,100\nNA,a,5,6,50\n"
SIZES = {"007": (100, 2000), "NA": (10, 10)}


def read(tmp_path, text, encoding="utf-8", sizes=SIZES, **settings):
    path = tmp_path / "fixations.csv"
    path.write_bytes(text.encode(encoding))
    return open_fixations(path, GazeSettings(format="table", **settings)).read(
        sizes, 14, ResizeSettings()
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        (CLEAN.replace(",", " , "), "utf-8"),
        (CLEAN.replace("x,y,duration", "X [px],y_px,Duration (ms)"), "utf-8"),
        (CLEAN.replace("1030", '"1,030.0"'), "utf-8"),
        (CLEAN.replace("1030", '"1,030"'), "utf-8"),  # x shows which mark is the decimal one
        (CLEAN.replace(",", ";").replace(".", ",").replace("1030", "1.030,00"), "utf-8"),
        (CLEAN.replace("1030", "1\N{NO-BREAK SPACE}030").replace("200", "2e2"), "utf-8"),
        (
            CLEAN.replace("20.5", "20.500").replace("80.25", "80.250").replace(",5,", ",5.000,"),
            "utf-8",
        ),
        (CLEAN.replace("duration\n", "duration\n,,px,px,ms\n"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("question_id,viewer,x", '"Question ID",Viewer,X'), "utf-8"),
        ("Study 1, März\n\n" + CLEAN.replace("200\n", "200\n\n,,,,\n"), "utf-8"),
        (CLEAN.replace("NA,", CLEAN.split("\n")[0] + "\nNA,"), "utf-8"),
    ],
)
def test_saved_any_way_it_gives_the_same_fixations(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding).fixations.to_numpy().tolist() == [
        ["007", "a", 0.205, 0.515, 200],
        ["007", "b", 0.8025, 0.005, 100],
        ["NA", "a", 0.5, 0.6, 50],
    ]


@pytest.mark.parametrize(("delimiter", "x"), [(",", "412.345"), ("\t", "412,345")])
def test_three_decimals_beside_none(tmp_path, delimiter, x):
    text = f"question_id|viewer|x|y\n1|a|{x}|9\n1|a|230|9".replace("|", delimiter)
    assert read(tmp_path, text, sizes={"1": (1000, 10)}).fixations["x"].tolist() == pytest.approx(
        [0.412345, 0.23]
    )


def test_columns_can_have_other_names(tmp_path):
    text = CLEAN.replace("viewer,x", "Participant name,Fixation point X [px]")
    columns = {"viewer": "Participant name", "x": "Fixation point X [px]"}
    assert read(tmp_path, text, columns=columns).fixations.equals(read(tmp_path, CLEAN).fixations)
    with pytest.raises(InputError, match="no column Dwell"):
        read(tmp_path, CLEAN, columns={"duration": "Dwell"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("viewer", "who"), "has no column viewer"),
        (CLEAN.replace("duration", "fix_dur"), "'fix_dur' may hold durations"),
        (CLEAN.replace("duration", "X"), "two columns are called 'x'"),
        ('question_id,viewer,x,y\n007,a,5,"1,030"', "line 2: y '1,030' may be thousands"),
        ("question_id;viewer;x;y\n007;a;5;1.030", "line 2: y '1.030' may be thousands"),
        (
            "question_id\tviewer\tx\ty\tstart\n007\ta\t5\t9\t1,200\n007\ta\t7\t9\t3,450",
            "line 2: start '1,200' may be thousands",
        ),
        (CLEAN.replace("20.5", "20,5"), "line 2: 6 fields"),
        (CLEAN.replace("20.5", '"20,5"'), "line 2: x '20,5' has another decimal mark"),
        (CLEAN.replace("80.25", "left"), "line 3: x 'left' is not a number"),
        (CLEAN.replace("80.25", "inf"), "line 3: x 'inf' is not a number"),
        (CLEAN.replace(",b,", ",,"), "line 3: viewer '' is empty"),
        (CLEAN.replace(",100", ",-100"), "line 3: duration '-100' is negative"),
        (CLEAN[:-5], "line 4: 4 fields"),
        (CLEAN.replace("200", '"200'), "line 2: a quote opens"),
        (CLEAN.split("\n")[0], "no rows"),
        ("", "has no column"),
        ("question_id,viewer,x,y\n007,a,0.2,0.4\n", "look like fractions"),
        (
            "question_id,viewer,x,y\n007,a,900,40\n",
            r"1 of 1 fixations \(100%\) are off their image",
        ),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=r"fixations\.csv.*" + message):
        read(tmp_path, text)


def test_durations_can_be_declined_and_percentages_are_refused(tmp_path):
    assert "duration" not in read(tmp_path, CLEAN, columns={"duration": ""}).fixations
    text = "question_id,viewer,x,y\n" + "".join(f"1,a,{n},{n}\n" for n in range(20, 80))
    with pytest.raises(InputError, match="percentages"):
        read(tmp_path, text, sizes={"1": (640, 480)})


def test_other_encodings_are_refused(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(tmp_path, CLEAN.replace(",b,", ",é,"), "cp1252")


def test_unusable_fixations_are_counted_and_change_nothing(tmp_path):
    gaze = read(tmp_path, CLEAN + "007,c,101,5,90\n007,a,.,.,90\n007,a,5,5,0\n007,b,0,0,90\n")
    assert +Counter(gaze.left_out) == {"fixations_incomplete": 3, "fixations_off_image": 1}
    np.testing.assert_equal(gaze.maps.values, read(tmp_path, CLEAN).maps.values)


def test_maps_agree_with_blurring_each_viewer_at_full_size(tmp_path):
    rng, (width, height) = np.random.default_rng(0), (280, 154)
    lines, expected = [], np.zeros((20, height, width))
    for question in range(20):
        for viewer in range(1 + question % 3):
            pixels = np.zeros((height, width))
            for x, y, duration in rng.integers(1, (width, height, 500), (1 + 4 * viewer, 3)):
                pixels[y, x] += duration
                lines.append(f"{question},{viewer},{x + 0.5},{y + 0.5},{duration}")
            blurred = gaussian_filter(pixels, 15, mode="constant", truncate=6)
            expected[question] += blurred / blurred.sum() / (1 + question % 3)
    text = "\n".join([CLEAN.split("\n")[0], *rng.permutation(lines)])
    sizes = dict.fromkeys(map(str, range(20)), (width, height))
    ours = read(tmp_path, text, sizes=sizes, blur=15).maps.values
    np.testing.assert_allclose(ours, resize(expected, 14), atol=1e-4)


def questions(tmp_path, text):
    (tmp_path / "Questions.CSV").write_text(text)
    return (
        read_questions(tmp_path, QuestionSettings(format="table"))[0]
        .iloc[:, :5]
        .to_numpy()
        .tolist()
    )


def test_a_table_of_questions(tmp_path):
    text = 'question_id,image,question,answer,split\n01,a.b.PNG,"Red, or 5"" blue?",None,Train\n'
    assert questions(tmp_path, text + "02,sub\\c,Why?,,val") == [
        ["01", "a.b", 'Red, or 5" blue?', ["none"], "train"],
        ["02", "sub/c", "Why?", [], "eval"],
    ]
    assert questions(tmp_path, "image;question;question_id\na.png;Why, though?;1") == [
        ["1", "a", "Why, though?", [], "eval"]
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,Why?,val\n1,b,How?,val", "line 3: question_id '1' appears twice"),
        ("1,a,Why?,test", "split 'test' is neither 'train' nor 'val'"),
        ("1,a,Why?,train", "no questions in the split 'val'"),
        ("1,a,Red, or blue?,val", "line 2: 5 fields"),
    ],
)
def test_a_bad_table_of_questions(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        questions(tmp_path, "question_id,image,question,split\n" + rows)


def test_a_table_with_no_split_is_held_out_by_image_only_for_training(tmp_path):
    rows = [f"{number},image{number // 3}.png,Why?" for number in range(30)]
    held_out = []
    for ordered in (rows, rows[::-1]):
        (tmp_path / "q.csv").write_text("\n".join(["question_id,image,question", *ordered]))
        table, _ = read_questions(tmp_path, QuestionSettings(format="table"), for_training=True)
        held_out.append(table["image_id"][table["split"] == "eval"].value_counts().to_dict())
    assert held_out[0] == held_out[1]
    assert list(held_out[0].values()) == [3, 3]


ODD_LINES = [
    "",
    ",,,,",
    CLEAN.splitlines()[0],
    "Duration 2400",
    '007,"a,b",1,2,3',
    '007, "a",1,2,3',
    '007,"two\nlines",1,2,3',
    '007,"a,1,2,3',
    "007,a,1,2",
    "007,a,1,2,3,4",
    " 007 ,e\u0301\u00a0,1,2,3",
    "007,a,one,2,3",
    '007,a,"1,5",2,NA',
]


@given(st.lists(st.sampled_from(CLEAN.splitlines()[1:] * 30 + ODD_LINES), min_size=4, max_size=30))
@hypothesis_settings(max_examples=200)
def test_a_long_table_reads_as_it_would_row_by_row(lines):
    """Arrow splits its regular blocks, and its repeating columns are categories."""
    text = "\n".join([CLEAN.splitlines()[0], *lines])
    header, found = next(Table(Path("t.csv"), text=text).headers()), []
    for at_once in (1000, 4):
        with patch("hvna.data.tables.ROWS_AT_ONCE", at_once):
            try:
                sheet = read_columns(header, {title: title for title in header.titles})
                numbers = sheet.numbers("x", "duration")
                found.append((sheet.cells.to_dict("split"), sheet.notes_below, numbers))
            except InputError as error:
                found.append(str(error))
    np.testing.assert_equal(*found)
