"""Units, origins, screens and blurs: each is read as declared, or refused when plainly wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from hvna.data.gaze.formats import open_gaze, read_gaze
from hvna.data.gaze.map_files import MapFolder, read_map
from hvna.data.gaze.settings import GazeSettings, gaze_from_options
from hvna.data.images import describe_images
from hvna.data.question_formats import read_loose_questions
from hvna.io import InputError
from hvna.maps.settings import ResizeSettings
from tests.helpers import blobs, hvna

WIDTH, HEIGHT = 800, 600
IDS = [f"q{number}" for number in range(12)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Twelve images with one textured object each, and simulated gaze that is mostly on it."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    (folder / "images").mkdir()
    targets, rows = rng.uniform(0.15, 0.85, (len(IDS), 2)), []
    for name, (x, y) in zip(IDS, (targets * (WIDTH, HEIGHT)).astype(int), strict=True):
        pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
        pixels[y - 50 : y + 50, x - 50 : x + 50] = rng.integers(0, 255, (100, 100))
        Image.fromarray(pixels).save(folder / f"images/{name}.png")
        for viewer in "abcdef":
            points = [*rng.normal((x, y), 20, (4, 2)), *rng.uniform(1, (WIDTH, HEIGHT), (2, 2))]
            rows += [(name, viewer, *point.round(), 300 * at) for at, point in enumerate(points)]
    pd.DataFrame({"question_id": IDS, "image": IDS, "question": "Where?"}).to_csv(folder / "q.csv")
    return folder, pd.DataFrame(rows, columns=["question_id", "viewer", "x", "y", "start"]), targets


def gaze_of(human, images, questions, **settings):
    settings = GazeSettings(**{"format": "table"} | settings)
    source, described = open_gaze(human, settings), describe_images(images, questions["image_id"])
    return read_gaze(source, settings, questions, images, lambda _: described, 14, ResizeSettings())


def read(study, folder, rows, **settings):
    for viewer, part in rows.groupby("viewer"):
        part.to_csv(folder / f"{viewer}.csv", index=False)
    return gaze_of(
        folder, study[0] / "images", read_loose_questions(study[0] / "q.csv"), **settings
    )


# How the rows are changed, the refusal, and the settings that it leads to.
FRAMES = {
    "screen": (
        lambda r: r.assign(x=r["x"] + 560, y=r["y"] + 240),
        r"off their image.*gaze\.screen",
        {"screen": "1920x1080", "shown": "centered"},
    ),
    "y upwards": (
        lambda r: r.assign(y=HEIGHT - r["y"]),
        r"upside down.*gaze\.origin",
        {"origin": "bottom_left"},
    ),
    "half scale": (
        lambda r: r.assign(x=r["x"] / 2, y=r["y"] / 2),
        r"one corner.*gaze\.screen",
        {"screen": (400, 300), "shown": "stretched"},
    ),
    "fractions": (
        lambda r: r.assign(x=r["x"] / WIDTH, y=r["y"] / HEIGHT),
        r"gaze\.units: fractions",
        {"units": "fractions"},
    ),
    "percent": (
        lambda r: r.assign(x=r["x"] / 8, y=r["y"] / 6),
        "percentages",
        {"screen": (100, 100), "shown": "stretched"},
    ),
    "seconds": (
        lambda r: r.assign(start=r["start"] / 1000),
        r"gaze\.time_unit: it is s ",
        {"time_unit": "s"},
    ),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_another_frame_is_refused_until_it_is_declared(study, tmp_path, frame):
    change, message, settings = FRAMES[frame]
    clean = read(study, tmp_path, study[1])
    with pytest.raises(InputError, match=message):
        read(study, tmp_path, change(study[1]))
    declared = read(study, tmp_path, change(study[1]), **settings)
    pd.testing.assert_frame_equal(declared.fixations, clean.fixations)
    np.testing.assert_allclose(declared.slices.values, clean.slices.values, atol=1e-7)


@pytest.mark.parametrize("frame", ["screen", "half scale", "fractions", "seconds"])
def test_one_file_in_another_frame_is_named(study, tmp_path, frame):
    rows, (change, message, _) = study[1], FRAMES[frame]
    mixed = pd.concat([rows[rows["viewer"] != "c"], change(rows[rows["viewer"] == "c"])])
    with pytest.raises(InputError, match=r"c\.csv: .*" + message):
        read(study, tmp_path, mixed)


def test_the_checks_can_be_declined(study, tmp_path):
    rows = FRAMES["half scale"][0](study[1])
    assert read(study, tmp_path, rows, check_frame=False).fixations["x"].max() <= 0.5


def test_positions_on_the_screen_need_the_images_place(study, tmp_path):
    rows = study[1].rename(columns={"x": "CURRENT_FIX_X", "y": "CURRENT_FIX_Y"})
    (path := tmp_path / "a.txt").write_text("Screen resolution: 900 x 700\n" + rows.to_csv())
    inputs = path, study[0] / "images", read_loose_questions(study[0] / "q.csv")
    with pytest.raises(InputError, match=r"positions are on the screen.*gaze\.shown"):
        gaze_of(*inputs)
    assert gaze_of(*inputs, units="pixels").fixations["x"][0] == rows["CURRENT_FIX_X"][0] / WIDTH
    placed = gaze_of(*inputs, shown="centred").fixations
    assert placed["x"][0] == (rows["CURRENT_FIX_X"][0] - 50) / WIDTH


def test_a_blur_in_degrees_is_of_the_screen(study, tmp_path):
    rows, screen = study[1], {"screen": (2 * WIDTH, 2 * HEIGHT), "shown": "fitted"}
    doubled = rows.assign(x=2 * rows["x"], y=2 * rows["y"])
    gaze = read(study, tmp_path, doubled, blur_degrees=1.5, pixels_per_degree=32, **screen)
    np.testing.assert_allclose(gaze.maps.values, read(study, tmp_path, rows, blur=24).maps.values)
    assert gaze.maps.metadata["blur_degrees"] == 1.5


@pytest.mark.parametrize(("blur", "scale"), [(1, 1), (400, 1), (None, 4)])
def test_an_implausible_blur_is_refused(study, tmp_path, blur, scale):
    rows = study[1]
    rows.assign(x=scale * rows["x"], y=scale * rows["y"]).to_csv(tmp_path / "f.csv")
    source = open_gaze(tmp_path, GazeSettings(format="table", blur=blur))
    with pytest.raises(InputError, match=r"far from one degree.*gaze\.blur_degrees"):
        source.read(dict.fromkeys(IDS, (scale * WIDTH, scale * HEIGHT)), 14, ResizeSettings())


@pytest.mark.parametrize(("name", "blur"), [("taskvis", None), ("salchartqa", 19)])
def test_real_gaze_passes_and_is_refused_upside_down(reference, name, blur):
    folder = reference / "data" / name
    questions = read_loose_questions(next(folder.glob("questions/*.csv")))[:120]
    inputs = folder / "gaze", folder / "images", questions
    assert not any(gaze_of(*inputs, blur=blur).left_out.values())
    with pytest.raises(InputError, match="upside down"):
        gaze_of(*inputs, blur=blur, origin="bottom_left")


def test_settings_as_they_are_typed():
    typed = ["gaze.files={viewer}/a.csv", "gaze.screen=[1920, 1080]", "gaze.shown=fitted"]
    typed += ["gaze.columns.x=Gaze: X [px]", "gaze.columns.duration=''", "gaze.time_unit=µs"]
    assert gaze_from_options("table", typed).model_dump(exclude_defaults=True) == {
        "format": "table",
        "files": "{viewer}/a.csv",
        "screen": (1920, 1080),
        "shown": "fitted",
        "columns": {"x": "Gaze: X [px]", "duration": ""},
        "time_unit": "us",
    }
    for override, message in (
        ("blur=3", r"not gaze\.KEY=VALUE"),
        ("gaze.unit=pixels", "Did you mean 'units'"),
        ("gaze.blur_degrees=1", "pixels_per_degree"),
        ("gaze.files={subject}.csv", "use {viewer}, {question_id}"),
    ):
        with pytest.raises(InputError, match=message):
            gaze_from_options("table", [override])


def test_a_figure_is_not_a_map(tmp_path):
    figure = Figure()
    figure.subplots().imshow(blobs(np.array([[0.3, 0.6]]))[0], cmap="gray")
    for name in ("1.png", "1.jpg"):
        figure.savefig(tmp_path / name)
        with pytest.raises(InputError, match="has white margins"):
            read_map(tmp_path / name)


def test_a_transposed_map_is_refused_but_one_shape_for_all_is_not(tmp_path):
    sizes = {"a": (640, 480), "b": (640, 480), "c": (480, 640)}
    for name in sizes:
        np.save(tmp_path / f"{name}.npy", np.ones((24, 32)))
    assert MapFolder(tmp_path).read(sizes, 4, ResizeSettings()).maps.values.all()
    for name in sizes:
        np.save(
            tmp_path / f"{name}.npy", np.ones(sizes[name] if name == "b" else sizes[name][::-1])
        )
    with pytest.raises(InputError, match=r"b\.npy is 480 wide and 640 high.*transposed"):
        MapFolder(tmp_path).read(sizes, 4, ResizeSettings())


def test_log_densities_and_jpegs_by_viewer(study, tmp_path):
    folder, _, targets = study
    (tmp_path / "maps").mkdir()
    for name, values in zip(IDS, blobs(targets).astype(float), strict=True):
        np.save(tmp_path / f"maps/{name}.npy", np.log((values + 1e-9) / (values + 1e-9).sum()))
        for viewer in "ab":
            (tmp_path / "human" / viewer).mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray((255 * values).astype(np.uint8)).convert("RGB")
            picture.save(tmp_path / f"human/{viewer}/{name}.jpg")
    options = ["--machine", tmp_path / "maps", "--human", tmp_path / "human"]
    options += ["--images", folder / "images", "--questions", folder / "q.csv"]
    options += ["-S", "gaze.files={viewer}/{question_id}.jpg", "--out", tmp_path / "out"]
    assert "Read 24 gaze files of maps" in hvna("score", *options).output
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["image"]["cc"] == pytest.approx(1, abs=1e-3)
    assert metrics["ceiling"]["information_gain"] > 1
