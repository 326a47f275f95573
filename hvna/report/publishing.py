"""Writing into a folder that the user names: all or nothing, and never over a file of theirs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hvna.io import (
    InputError,
    content_hash,
    explaining_no_room,
    hash_files,
    read_json,
    replacing,
    some,
    write_json,
)

_RECORD = ".hvna.json"  # the content hashes of the files that hvna wrote there
_SCORES = "scores.parquet"  # a folder opens as a run only if it has this


def written_before(folder: Path) -> set[str]:
    """The files in `folder` that are still as hvna wrote them."""
    if not (folder / _RECORD).is_file():
        return set()
    return {
        name
        for name, hashes in read_json(folder / _RECORD, dict[str, list[str]]).items()
        if (path := folder / name).is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and content_hash(path) in hashes
    }


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files take the place of hvna's earlier ones in `folder`."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder.")
    if not folder.exists():
        with replacing(folder) as scratch:
            scratch.mkdir()
            yield scratch
            write_json(scratch / _RECORD, {k: [v] for k, v in hash_files(scratch).items()})
        return
    with explaining_no_room(folder), tempfile.TemporaryDirectory(".partial", ".", folder) as name:
        yield Path(name)
        _move_in(Path(name), folder)


def _move_in(scratch: Path, folder: Path) -> None:
    new, ours = hash_files(scratch), written_before(folder)
    in_the_way = [name for name in new if (folder / name).exists() and name not in ours]
    in_the_way += {str(Path(name).parent) for name in new if (folder / name).parent.is_file()}
    if in_the_way:
        raise InputError(
            f"{folder} has {some(in_the_way)}, which this hvna did not write or which changed "
            "since. Nothing was written. Give another folder, or move that away."
        )
    # Both versions are recorded first, so that a rerun can clear up after a kill.
    record = {name: [content_hash(folder / name)] for name in ours}
    record |= {name: [digest, *record.get(name, [])] for name, digest in new.items()}
    write_json(folder / _RECORD, record)
    for name in sorted(ours, key=lambda name: name != _SCORES):
        (folder / name).unlink()
    for name in sorted(new, key=lambda name: name == _SCORES):
        (folder / name).parent.mkdir(exist_ok=True)
        (scratch / name).replace(folder / name)
