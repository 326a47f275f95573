import json

import h5py
import numpy as np
import pytest

from hvna.data.features.convert import convert, sizes_in_features
from hvna.data.features.settings import FeatureSettings
from hvna.data.features.store import FeatureStore, grid_features, write_shards
from hvna.io import InputError

GQA = FeatureSettings()


@pytest.fixture
def raw(tmp_path):
    """Two unequal chunks of each kind, in the archives' own subfolders."""
    places = {"n7": {"file": 1, "idx": 0}, "20": {"file": 0, "idx": 1}, "3": {"file": 0, "idx": 0}}
    for stem in ("objects", "spatial"):
        folder = tmp_path / "raw" / stem
        folder.mkdir(parents=True)
        extra = {"objectsNum": 2, "width": 200, "height": 100} if stem == "objects" else {}
        info = {image_id: place | extra for image_id, place in places.items()}
        (folder / f"gqa_{stem}_info.json").write_text(json.dumps(info))
        for number, images in enumerate((2, 1)):
            shape = (images, 100, 6) if extra else (images, 6, 7, 7)
            with h5py.File(folder / f"gqa_{stem}_{number}.h5", "w") as file:
                file["features"] = (
                    np.arange(np.prod(shape), dtype="f4").reshape(shape) + 1000 * number
                )
                if extra:
                    file["bboxes"] = np.tile(np.float32([50, 10, 201, 60]), (images, 100, 1))
    return tmp_path / "raw"


def test_gqa_features_keep_their_images_rows_and_places(raw, tmp_path):
    convert(raw, raw, {"region": None, "grid": None}, GQA, tmp_path / "out")
    regions = FeatureStore(tmp_path / "out/region").gather(["n7", "20"])
    assert regions.features[:, 0].tolist() == [1000, 1006, 600, 606]
    assert regions.counts.tolist() == [2, 2]
    np.testing.assert_allclose(regions.boxes[0], [0.25, 0.1, 1, 0.6])
    cells = FeatureStore(tmp_path / "out/grid").gather(["3"])
    assert cells.features[9].tolist() == [9 + 49 * channel for channel in range(6)]
    np.testing.assert_allclose(cells.boxes[9] * 7, [2, 1, 3, 2])  # row 1, column 2
    assert sizes_in_features(raw, GQA, ["n7"])["n7"] == (200, 100)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite(name, value):
    def change(path):
        with h5py.File(path, "r+") as file:
            file[name][0, 1] = value

    return change


def replace_text(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("1.h5", lambda path: path.unlink(), r"gqa_objects_1\.h5 is missing.*objectFeatures\.zip"),
        ("1.h5", cut, r"gqa_objects_1\.h5 is cut off"),
        (
            "1.h5",
            lambda path: h5py.File(path, "w").close(),
            r"gqa_objects_1\.h5 is cut off or damaged",
        ),
        ("1.h5", overwrite("features", np.nan), "image n7 has NaN"),
        ("1.h5", overwrite("features", -1e5), "features.dtype: float32"),
        ("1.h5", overwrite("bboxes", [150, 10, 30, 20]), "x1, y1, x2, y2"),
        ("info.json", lambda path: path.unlink(), r"has no gqa_objects_info\.json"),
        ("info.json", cut, r"info\.json is cut off"),
        ("info.json", replace_text('"idx": 1', '"idx": 2'), "entry for image 20"),
        ("info.json", replace_text('"objectsNum": 2', '"objectsNum": 0'), "not one or more rows"),
        ("info.json", replace_text('"width"', '"w"'), "missing required field `width`"),
    ],
)
def test_bad_input_is_named_and_leaves_no_output(raw, tmp_path, name, damage, message):
    damage(raw / f"objects/gqa_objects_{name}")
    with pytest.raises(InputError, match=message):
        convert(raw, raw, {"grid": None, "region": None}, GQA, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["raw"]


def test_ragged_grids_span_shards_that_numpy_can_open(tmp_path):
    rng = np.random.default_rng(0)
    grids = {str(n): rng.normal(size=(4, *rng.integers(1, 6, 2))) * 1e6 for n in range(12)}
    images = (grid_features(name, "", grid) for name, grid in grids.items())
    write_shards(tmp_path, images, "test", "float32", shard_bytes=400)
    shards = sorted(tmp_path.glob("*.npz"))
    assert len(shards) > 2
    expected = np.concatenate([grid.reshape(4, -1).T for grid in grids.values()], dtype="f4")
    np.testing.assert_equal(FeatureStore(tmp_path).gather(list(grids)).features, expected)
    np.testing.assert_equal(
        np.concatenate([np.load(path)["features"] for path in shards]), expected
    )
    cut(shards[1])
    with pytest.raises(InputError, match=r"shard-00001\.npz is damaged"):
        FeatureStore(tmp_path).gather(list(grids))
