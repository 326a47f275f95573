"""Where a long stage keeps unfinished work, so that it resumes after a kill."""

import hashlib
import json
import shutil
import time
from importlib.metadata import version
from pathlib import Path

from hvna.io import content_hash, files_under


def fingerprint(*inputs: object) -> str:
    """Of settings, and of the content of files and folders. The library's code always counts."""
    digest = hashlib.sha256(version("torch").encode())
    for one in (*inputs, *sorted(Path(__file__).parent.rglob("*.py"))):
        if not isinstance(one, Path):
            digest.update(json.dumps(one, sort_keys=True).encode())
            continue
        for path in [one] if one.is_file() else files_under(one):
            digest.update(content_hash(path).encode())
    return digest.hexdigest()[:24]


class CheckpointFolder:
    """A folder that only a run with the same `inputs` finds, and a clock for saving to it."""

    def __init__(self, root: Path, seconds: float, *inputs: object) -> None:
        self.folder, self._seconds = root / fingerprint(*inputs), seconds
        self._saved_at = time.monotonic()

    def is_due(self) -> bool:
        """Whether to save now. A yes restarts the clock."""
        if due := time.monotonic() - self._saved_at >= self._seconds:
            self._saved_at = time.monotonic()
        return due

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
