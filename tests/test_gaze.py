from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hvna.data.gaze.formats import join_gaze, open_gaze, read_gaze
from hvna.data.gaze.map_files import read_map
from hvna.data.gaze.settings import GazeSettings
from hvna.data.questions import Question, question_frame
from hvna.data.split import HoldoutPlan
from hvna.io import InputError
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings

RAMP = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20


def air_d(tmp_path, question_ids, maps="fixmaps"):
    for name, flip in (("fixmaps", 1), ("fixmaps_corr", -1)):
        folder = tmp_path / "AiR-D/aggregated_maps" / name
        folder.mkdir(parents=True, exist_ok=True)
        for question_id in ("001", "002", "13", "14"):
            Image.fromarray(RAMP[::flip]).save(folder / f"{question_id}.png")
    questions = [Question("14", "i", "?", [], "train")]
    questions += [Question(question_id, "i", "?", [], "eval") for question_id in question_ids]
    settings = GazeSettings(format="air_d", subset=maps)
    _, scored, left_out = join_gaze(
        open_gaze(tmp_path, settings), question_frame(questions, tmp_path), HoldoutPlan()
    )
    gaze = read_gaze(
        open_gaze(tmp_path, settings), settings, scored, None, dict, 12, ResizeSettings()
    )
    return replace(gaze, left_out=left_out | gaze.left_out)


def test_air_d_maps_join_and_the_rest_is_counted(tmp_path):
    gaze = air_d(tmp_path, ["001", "99"])
    assert gaze.maps.question_ids == ["001"]
    np.testing.assert_allclose(gaze.maps.values[0, ::4, ::3] * 12, RAMP / RAMP.sum(), rtol=1e-6)
    assert gaze.left_out == {
        "questions_kept_for_teaching": 0,
        "maps_without_question": 2,
        "maps_of_training_questions": 1,
        "questions_without_gaze": 1,
        "questions_without_features": 0,
        "files_not_maps": 0,
        "empty_viewings": 0,
    }
    assert gaze.slices.labels.to_numpy().tolist() == [["001", "viewer_answer", "right"]]
    np.testing.assert_allclose(gaze.slices.values, resize(gaze.maps.values[:, ::-1], 14), rtol=1e-6)
    correct = air_d(tmp_path, ["001"], "fixmaps_corr")
    np.testing.assert_equal(correct.maps.values[0], gaze.maps.values[0, ::-1])


@pytest.mark.parametrize(
    ("question_ids", "maps", "message"),
    [
        (["7", "8"], "fixmaps", "fixmaps and .* have no question in common.*001.*7, 8"),
        (["1", "13"], "fixmaps", "'001' where .* has '1'.*leading zeros"),
        (["001"], "fixmap", "no folder fixmap. It has fixmaps, fixmaps_corr"),
    ],
)
def test_gaze_that_does_not_join(tmp_path, question_ids, maps, message):
    with pytest.raises(InputError, match=message):
        air_d(tmp_path, question_ids, maps)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "I;16"])
def test_a_grey_png_in_any_mode(tmp_path, mode):
    image = (
        Image.fromarray(RAMP.astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(RAMP).convert(mode)
    )
    image.save(tmp_path / "1.png")
    np.testing.assert_allclose(read_map(tmp_path / "1.png"), RAMP / RAMP.sum())


def test_npy_maps(tmp_path):
    np.save(tmp_path / "1.npy", np.asfortranarray(RAMP[None] * 1e-60))
    np.testing.assert_allclose(read_map(tmp_path / "1.npy"), RAMP / RAMP.sum())
    np.save(tmp_path / "1.npy", np.full((2, 2), np.nan))
    assert not read_map(tmp_path / "1.npy").any()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (RAMP - 5.0, "negative"),
        (np.where(RAMP, RAMP, np.nan), "NaN"),
        (np.ones((12, 196)), "rows of tokens"),
        (np.ones(49), r"shape \(49,\)"),
        (np.ones((3, 4, 4)), r"shape \(3, 4, 4\)"),
        (np.array([[{}]]), "not a plain .npy"),
    ],
)
def test_a_bad_npy_map(tmp_path, values, message):
    np.save(tmp_path / "1.npy", values)
    with pytest.raises(InputError, match=r"1\.npy .*" + message):
        read_map(tmp_path / "1.npy")


def test_a_bad_png_map(tmp_path):
    path = tmp_path / "1.png"
    Image.fromarray(np.dstack([RAMP, RAMP[::-1], RAMP])).save(path)
    with pytest.raises(InputError, match="has colour"):
        read_map(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match=r"1\.png cannot be read"):
        read_map(path)
