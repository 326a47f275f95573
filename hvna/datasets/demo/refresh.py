"""Drawing the demo again, without losing what a user changed in it."""

import tempfile
from itertools import count
from pathlib import Path

from hvna.core.console import say
from hvna.core.files import explaining_no_room, hash_files, read_json, write_json
from hvna.core.preset import DemoSettings
from hvna.datasets.demo.generate import STAMP, generate

_RECORD = ".drawn.json"  # the content hashes of the files as they were drawn


def refresh(folder: Path, settings: DemoSettings) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        explaining_no_room(folder),
        tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch,
    ):
        generate(new := Path(scratch, "new"), settings)
        drawn, present = _content(new), _content(folder)
        has_record = (folder / _RECORD).exists()
        before = read_json(folder / _RECORD, dict[str, str]) if has_record else drawn
        if has_record and before == drawn:  # the same data, so any edits to it still hold
            (new / STAMP).replace(folder / STAMP)
            return
        write_json(new / _RECORD, drawn)
        if present and present != before:
            names = (folder.with_name(f"{folder.name}-edited-{number}") for number in count(1))
            folder.rename(kept := next(name for name in names if not name.exists()))
            say(f"{folder} may have had edits, and the demo has changed. They are now in {kept}.")
        elif folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def _content(folder: Path) -> dict[str, str]:
    """DVC removes the stamp before the stage runs."""
    return {name: digest for name, digest in hash_files(folder).items() if name != STAMP}
