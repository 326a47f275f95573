import hashlib
import os

import pytest

from hvna.io import InputError, files_under, find_file, replacing
from hvna.pipeline import inputs as manifest
from hvna.pipeline.inputs import Hasher


def test_a_manifest_follows_links_and_skips_clutter(tmp_path):
    for name in ("raw/a", "raw/.DS_Store", "raw/__MACOSX/._a", "elsewhere/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "raw/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "raw")
    hasher, digest = Hasher(tmp_path / "memory"), hashlib.sha256(b"x").hexdigest()
    assert hasher.manifest(tmp_path / "raw") == {"a": digest, "linked/b": digest}
    assert hasher.manifest(tmp_path / "absent") == {}


def test_hashes_are_remembered_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "_SETTLED_SECONDS", -1)
    path = tmp_path / "raw/a"
    path.parent.mkdir()
    path.write_text("old")
    hasher = Hasher(tmp_path / "memory")
    before, stat = hasher.manifest(path.parent), path.stat()
    hasher.save()
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert Hasher(tmp_path / "memory").manifest(path.parent) == before
    while path.stat().st_ctime_ns == stat.st_ctime_ns:
        path.write_text("new")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert Hasher(tmp_path / "memory").manifest(path.parent) != before


def test_a_broken_link_is_named(tmp_path):
    (tmp_path / "study").symlink_to("nowhere")
    for folder in (tmp_path, tmp_path / "study/gaze"):
        with pytest.raises(InputError, match="study is a link to nowhere"):
            files_under(folder)


def test_two_candidates_are_never_chosen_between(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="only one can be used"):
        find_file(tmp_path, "*.csv", fix="")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")

    def write_half():
        with replacing(path) as scratch:
            scratch.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
