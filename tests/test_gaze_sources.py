import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from hvna.data.gaze.formats import open_gaze
from hvna.data.gaze.mhug import read_pickled_frame
from hvna.data.gaze.settings import GazeSettings
from hvna.io import InputError
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from tests import miniatures
from tests.helpers import ROOT, RunsCode


def read(folder, source, subset, size=None, **more):
    opened = open_gaze(folder, GazeSettings(format=source, subset=subset, **more))
    return opened.read(dict.fromkeys(sorted(opened.question_ids), size), 14, ResizeSettings())


def by_the_recipe(fixations):
    """One viewer's map, pixel by pixel, as VQA-MHUG's script makes it."""
    y, x = np.indices((480, 640))
    rendered = np.zeros((480, 640))
    for one in fixations.query(
        "eye == accurate_eye and 600 <= x <= 1240.5 and 300 <= y <= 780"
    ).itertuples():
        across, down = (
            (x - int(one.x - 600)) / (one.ppd_x / 1.5),
            (y - int(one.y - 300)) / (one.ppd_y / 1.5),
        )
        rendered += one.duration * np.exp(-0.5 * (across**2 + down**2))
    return rendered / rendered.max() if rendered.any() else rendered + np.nan


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("condition", ["vqa-mhug", "vqa-mhug-jr", "air-mhug", "air-mhug-jr"])
def test_mhug_pickles_and_generated_maps_follow_the_recipe(tmp_path, condition, corners):
    for other in ("vqa-mhug", "vqa-mhug-jr", "air-mhug", "air-mhug-jr"):
        miniatures.mhug(tmp_path / "pickles", other, ["9"])
    frame = miniatures.mhug(tmp_path / "pickles", condition, ["0042", "7"], corners)
    expected = np.zeros((2, 480, 640))
    for (question_id, viewer), fixations in frame.groupby(level=[0, 1]):
        rendered = by_the_recipe(fixations)
        expected[int(question_id == "7")] += np.nan_to_num(rendered / rendered.sum()) / 2
        for name, values in (("img", rendered), ("txt", np.array([100.0, 0, 250]))):
            folder = tmp_path / f"deliverables/{condition}/{name}-attmap"
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"q{question_id}_p{viewer}.npy", values)

    pickled, generated = (
        read(tmp_path / name, "mhug", condition) for name in ("pickles", "deliverables")
    )
    for gaze in (pickled, generated):
        assert gaze.maps.question_ids == ["0042", "7"]
        np.testing.assert_allclose(gaze.maps.values, resize(expected, 14), atol=1e-5)
        assert gaze.left_out["empty_viewings"] == 2
        assert gaze.words["dwell"].tolist() == [100, 0, 250] * 6
    assert pickled.slices.labels.equals(generated.slices.labels)
    np.testing.assert_allclose(pickled.slices.values, generated.slices.values, atol=1e-5)
    assert pickled.words["word"].tolist()[:3] == ["Is", "it", "red?"]
    assert len(pickled.fixations) == 16
    assert pickled.left_out["fixations_off_image"] == (24 if "jr" in condition else 6)


def test_mhug_files_that_are_missing_or_not_mhugs(tmp_path):
    with pytest.raises(InputError, match=r"no vqa-mhug_gaze\.pickle"):
        read(tmp_path, "mhug", "vqa-mhug")
    frame = miniatures.mhug(tmp_path, "vqa-mhug", ["1"])
    frame.drop(columns="eye").to_pickle(tmp_path / "mhug/vqa-mhug_gaze.pickle")
    with pytest.raises(InputError, match=r"gaze\.pickle is not VQA-MHUG's table \('eye'\)"):
        read(tmp_path, "mhug", "vqa-mhug")


def sample_frame():
    """tests/data holds this table as older versions of pandas pickle it."""
    index = pd.MultiIndex.from_tuples(
        [("01", 3, 0), ("01", 3, 1)], names=["question_id", "p", None]
    )
    columns = {"x": [1.5, 2.5], "n": [1, 2], "eye": ["L", "R"], "plate": pd.Categorical(["a", "b"])}
    return pd.DataFrame(columns, index)


@pytest.mark.parametrize("saved", ["pandas-1.2", "pandas-1.3", "pandas-1.5", 3, 4, 5])
def test_pickles_of_any_age(tmp_path, saved):
    path = ROOT / f"tests/data/{saved}.pickle"
    if isinstance(saved, int):
        sample_frame().to_pickle(path := tmp_path / "a.pickle", protocol=saved)
    assert read_pickled_frame(path).to_dict("split") == sample_frame().to_dict("split")


def test_a_pickle_never_runs_code(tmp_path):
    path = tmp_path / "a.pickle"
    pd.DataFrame({"x": [RunsCode(tmp_path / "ran")]}).to_pickle(path)
    with pytest.raises(InputError, match="never runs"):
        read_pickled_frame(path)
    assert not (tmp_path / "ran").exists()
    path.write_bytes(pickle.dumps(sample_frame())[:-40])
    with pytest.raises(InputError, match=r"a\.pickle is cut off"):
        read_pickled_frame(path)


def test_hat_averages_a_questions_maps_with_equal_weight(tmp_path):
    (tmp_path / "vqahat_val").mkdir()
    left, right = np.zeros((28, 28), np.uint8), np.zeros((14, 70, 3), np.uint8)
    left[:, :14], right[:, 35:] = 255, (9, 10, 9)
    for name, pixels in (
        ("420_1", left),
        ("420_2", right),
        ("420_3", 0 * left),
        ("421_1", 0 * left),
    ):
        Image.fromarray(pixels).save(tmp_path / f"vqahat_val/{name}.png")
    gaze = read(tmp_path, "hat", "vqahat_val")
    assert gaze.maps.question_ids == ["420", "421"]
    np.testing.assert_allclose(gaze.maps.values.reshape(2, -1).T, [[1 / 196, 0]] * 196)
    assert gaze.left_out["empty_viewings"] == 1


def test_air_d_scanpaths(tmp_path):
    miniatures.air_scanpaths(tmp_path / "air-fixations", ["007"])
    gaze = read(tmp_path, "air_d", "scanpaths", miniatures.SIZE, blur=2)
    assert gaze.fixations.to_numpy().tolist() == [
        ["007", "AB", 0.25, 0.25, 300, 0, True],
        ["007", "AB", 1, 1, 100, 350, True],
        ["007", "CD", 0.5, 0.75, 2800, 100, False],
    ]
    assert gaze.left_out["bad_trials"] == 2
    assert gaze.maps.values[0, :7, :7].sum() == pytest.approx(0.5 * 300 / (300 + 100 / 4))
    (tmp_path / "air-fixations/fix/007/AB.mat").write_bytes(b"MATLAB")
    with pytest.raises(InputError, match=r"AB\.mat is cut off"):
        read(tmp_path, "air_d", "scanpaths")


def test_every_real_air_d_set(reference):
    folder = reference / "data/air-d/gaze"
    for path in folder.glob("*/*"):
        gaze = read(folder, "air_d", path.name)
        assert gaze.maps.question_ids == sorted(file.stem for file in path.iterdir())
        pixels = np.asarray(Image.open(path / f"{gaze.maps.question_ids[0]}.png"), float)
        assert gaze.maps.values[0, :7].sum() == pytest.approx(pixels[:128].sum() / pixels.sum())


TOBII = """\
Recording timestamp\tParticipant name\tPresented Stimulus name\tEye movement type\tGaze event duration\tFixation point X\tFixation point Y
0\tP1\t\tFixation\t80\t5\t5
8\tP1\tq1\tFixation\t24\t16\t12
16\tP1\tq1\tFixation\t24\t16\t12
24\tP1\tq1\tFixation\t24\t16\t12
32\tP1\tq1\tSaccade\t8\t\t
40\tP1\tq1\tFixation\t8\t48\t36
"""  # noqa: E501


def test_a_tobii_export_counts_each_fixation_once(tmp_path):
    for name in ("P1.tsv", "P2.txt"):
        (tmp_path / name).write_text(TOBII.replace("P1", name[:2]))
    (tmp_path / "README.txt").write_text("Recorded in March")
    names = TOBII.split("\n")[0].split("\t")
    columns = dict(
        zip(["viewer", "question_id", "duration", "x", "y"], names[1:3] + names[4:], strict=True)
    )
    gaze = read(tmp_path, "table", "", miniatures.SIZE, columns=columns, blur=2)
    assert gaze.maps.values[0, :7, :7].sum() == pytest.approx(0.75)
    assert gaze.left_out == {
        "rows_without_question_id": 2,
        "repeated_samples": 4,
        "rows_of_other_events": 2,
        "files_not_read": 1,
        "fixations_incomplete": 0,
        "fixations_off_image": 0,
    }
    (tmp_path / "P2 copy.tsv").write_text(TOBII.replace("P1", "P2"))
    with pytest.raises(InputError, match="both have viewer P2 on question q1"):
        read(tmp_path, "table", "", miniatures.SIZE, columns=columns)


@pytest.mark.parametrize(
    ("shown", "x", "y"), [("centred", 944, 552), ("fitted", 600, 810), ("stretched", 480, 810)]
)
def test_an_eyelink_report_in_screen_pixels(tmp_path, shown, x, y):
    columns = {
        "viewer": "RECORDING_SESSION_LABEL",
        "question_id": "item",
        "x": "CURRENT_FIX_X",
        "y": "CURRENT_FIX_Y",
    }
    text = "\t".join(columns.values()) + f"\ns1\tq\t{x},00\t{y},00\ns1\tq\t.\t.\n"
    (tmp_path / "report.xls").write_text(text, "utf-16")
    gaze = read(
        tmp_path,
        "table",
        "",
        miniatures.SIZE,
        columns=columns,
        screen=(1920, 1080),
        shown=shown,
        blur=2,
    )
    assert gaze.fixations[["x", "y"]].to_numpy().tolist() == [[0.25, 0.75]]
