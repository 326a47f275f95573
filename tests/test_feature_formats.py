import base64
import zipfile

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from hvna.data.features.convert import convert, open_source, sizes_in_features
from hvna.data.features.settings import FeatureSettings
from hvna.data.features.store import FeatureStore
from hvna.data.images import describe_images, list_images
from hvna.io import InputError
from hvna.torch_files import load_tensors
from tests.helpers import RunsCode
from tests.miniatures import SIZE, regions, tsv_row, vgg

AUTO = FeatureSettings(dtype="float32")


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


def converted(raw, kind, image_ids, out=None, settings=AUTO):
    out = (out or raw.parent) / "out"
    convert(raw, raw, {kind: None}, settings, out)
    store = FeatureStore(out / kind)
    store.require(image_ids)
    return store.gather(image_ids)


def check_regions(raw, features, boxes):
    tokens = converted(raw, "region", ["42"])
    np.testing.assert_equal(tokens.features, features)
    np.testing.assert_allclose(tokens.boxes * np.tile(SIZE, 2), boxes)
    assert sizes_in_features(raw, AUTO, ["42", "43"]) == {"42": SIZE}


@pytest.mark.parametrize("lxmert", [False, True])
@pytest.mark.parametrize("zipped", [False, True])
def test_tsv(raw, lxmert, zipped):
    rows = {7: regions(0, 11), 8: regions(1, 1), 42: regions(2, 36), 9: regions(3, 10)}
    text = "".join(tsv_row(image, *row, lxmert) for image, row in rows.items()) + "\n"
    with zipfile.ZipFile(raw / "trainval.zip", "w") as archive:
        archive.writestr("trainval/a.tsv.1", text)
    if not zipped:
        (raw / "a.tsv").write_text(text)
    check_regions(raw, *rows[42])
    assert list(open_source(raw, "region", AUTO).survey()) == ["7", "8", "42", "9"]


@pytest.mark.parametrize("lost", [3, 4, 5, 6, 10, 18, 66, 2 + 5 * 64 * 4, 1750])
def test_a_cut_off_tsv_row_is_named(raw, lost):
    text = "".join(tsv_row(image, *regions(image, 5, 63)) for image in (1, 2))
    (raw / "a.tsv").write_text(text[:-lost], newline="")
    with pytest.raises(InputError, match=r"a\.tsv, line 2"):
        converted(raw, "region", [])


def test_a_repeated_tsv_row_is_named(raw):
    (raw / "a.tsv").write_text(tsv_row(1, *regions(0)) * 2)
    with pytest.raises(InputError, match=r"a\.tsv, line 2 repeats image 1 of .*a\.tsv, line 1"):
        converted(raw, "region", [])


@pytest.mark.parametrize(
    ("name", "transposed", "keys"),
    [
        ("COCO_val2014_000000000042.jpg.npz", True, "x bbox image_w image_h"),
        ("42.npz", False, "x bbox width height"),
        ("COCO_val2014_000000000042.npz", False, "x boxes image_w image_h"),
    ],
)
def test_region_npz(raw, tmp_path, name, transposed, keys):
    features, boxes = regions(0)
    arrays = dict(
        zip(keys.split(), (features.T if transposed else features, boxes, *SIZE), strict=True)
    )
    np.savez_compressed(raw / name, **arrays, info={"never opened": RunsCode(tmp_path / "ran")})
    check_regions(raw, features, boxes)
    assert not (tmp_path / "ran").exists()


def test_grid_and_region_npz_side_by_side(raw):
    cells, (features, boxes) = regions(1, 49)[0], regions(0, 49)
    for name in ("gqa-frcn", "gqa-grid"):
        (raw / name).mkdir()
    np.savez(raw / "gqa-grid/42.npz", x=cells)
    np.savez(raw / "gqa-frcn/42.npz", x=features, bbox=boxes, width=SIZE[0], height=SIZE[1])
    check_regions(raw, features, boxes)
    np.testing.assert_equal(converted(raw, "grid", ["42"]).features, cells)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((36, 8))}, "no boxes"),
        ({"x": np.ones((3, 8)), "bbox": np.ones((3, 4))}, "no image width"),
        ({"x": np.ones((3, 3)), "bbox": np.ones((3, 4)), "width": 5, "height": 5}, "Exactly one"),
        ({"x": np.array([{}]), "bbox": np.ones((1, 4))}, "damaged"),
    ],
)
def test_bad_npz(raw, arrays, message):
    np.savez(raw / "1.npz", **arrays)
    with pytest.raises(InputError, match=r"1\.npz .*" + message):
        converted(raw, "region", [])


def test_pth_grids_keep_their_rows_and_columns(raw):
    grids = {"1": torch.rand(1, 8, 19, 29), "2": torch.rand(1, 8, 25, 19)}
    for image_id, grid in grids.items():
        torch.save(grid, raw / f"{image_id}.pth", _use_new_zipfile_serialization=False)
    for image_id, grid in grids.items():
        tokens, (rows, columns) = converted(raw, "grid", [image_id]), grid.shape[2:]
        cell = 3 * columns + 5
        np.testing.assert_equal(tokens.features[cell], grid[0, :, 3, 5].numpy())
        np.testing.assert_allclose(tokens.boxes[cell] * np.tile([columns, rows], 2), [5, 3, 6, 4])


def test_a_checkpoint_from_before_torch_1_6_opens_whole_or_not_at_all(tmp_path):
    shared = torch.arange(24.0).view(4, 6)
    tensors = {"turned": shared.T[1:], "steps": torch.tensor(7), "half": shared.half()}
    saved = {"state_dict": torch.nn.Linear(3, 2).state_dict(), "more": [tensors], "rate": 0.5}
    torch.save(saved, path := tmp_path / "old.pkl", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(load_tensors(path), saved)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="is cut off"):
            load_tensors(path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pth_file_never_runs_code(raw, tmp_path, zipped):
    torch.save(RunsCode(tmp_path / "ran"), raw / "1.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=r"1\.pth .*never runs"):
        converted(raw, "grid", [])
    assert not (tmp_path / "ran").exists()


def test_vgg_rows_follow_the_image_lists(raw):
    vgg(raw, {"train": ("train2014", [25, 9]), "test": ("val2014", [42])})
    for image in (9, 25, 42):
        expected = np.random.default_rng(image).random((512, 49), np.float32).T
        np.testing.assert_equal(converted(raw, "grid", [str(image)]).features, expected)
    lists = raw / "data_prepro.json"
    lists.write_text(lists.read_text().replace('["train', '["extra.jpg", "train'))
    with pytest.raises(InputError, match="images_train has shape"):
        converted(raw, "grid", [])


def test_two_formats_are_never_chosen_between(raw):
    (raw / "a.tsv").write_text(tsv_row(42, *regions(0)))
    np.savez(raw / "42.npz", x=regions(1)[0], bbox=regions(1)[1], width=64, height=48)
    with pytest.raises(InputError, match=r"as tsv and npz\. Choose one with features\.region"):
        converted(raw, "region", [])
    chosen = converted(raw, "region", ["42"], settings=FeatureSettings(region="npz"))
    np.testing.assert_equal(chosen.features, regions(1)[0].astype(np.float16))
    with pytest.raises(InputError, match="has no grid features"):
        converted(raw, "grid", [])


def test_features_of_a_photographs_unturned_pixels_are_refused(raw):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    Image.new("RGB", SIZE).save(raw / "42.jpg", exif=exif)
    assert describe_images(raw, ["42"], lambda _: {"42": SIZE[::-1]})["42"].size == SIZE[::-1]
    with pytest.raises(InputError, match="EXIF"):
        describe_images(raw, ["42"], lambda _: {"42": SIZE})


def test_real_bottom_up_tsv(reference, tmp_path):
    (tmp_path / "a.zip").symlink_to(reference / "data/bottom-up/trainval_36.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        rows = [
            line.split("\t") for line in archive.read(archive.namelist()[1]).decode().splitlines()
        ]
    ids, sizes = [row[0] for row in rows], np.array([row[1:3] for row in rows], int)
    tokens = converted(tmp_path, "region", ids, tmp_path / "shards")
    boxes, features = (
        np.frombuffer(b"".join(base64.b64decode(row[at]) for row in rows), "f4") for at in (4, 5)
    )
    assert tokens.features.shape == (360, 2048)
    np.testing.assert_equal(tokens.features.ravel(), features)
    np.testing.assert_allclose(
        tokens.boxes.reshape(10, 36, 2, 2) * sizes[:, None, None], boxes.reshape(10, 36, 2, 2)
    )


def test_real_bottom_up_npz(reference, tmp_path):
    folder = reference / "data/bottom-up"
    images = describe_images(folder / "images", list_images(folder / "images"))
    assert len(images) == 8
    assert sizes_in_features(folder / "npz", AUTO, list(images)) == {
        k: v.size for k, v in images.items()
    }
    tokens = converted(folder / "npz", "region", ["562150"], tmp_path)
    saved = np.load(folder / "npz/COCO_val2014_000000562150.jpg.npz")
    np.testing.assert_equal(tokens.features, saved["x"])
    np.testing.assert_allclose(tokens.boxes * [640, 516, 640, 516], saved["boxes"])
