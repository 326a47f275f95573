"""Content hashes of raw folders. DVC cannot see through links; it can see these."""

import json
import time
from pathlib import Path

from hvna.core.console import progress
from hvna.core.files import content_hash, files_under, write_json

# File times are coarse, so a file this fresh could change again without its times moving.
_SETTLED_SECONDS = 2


class Hasher:
    """Hashes files, and remembers each hash until the file's size or times change."""

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        try:
            self._known: dict[str, list[str]] = json.loads(memory.read_bytes())
        except (FileNotFoundError, ValueError):
            self._known = {}

    def manifest(self, folder: Path) -> dict[str, str]:
        """Relative path to SHA-256, for a folder or a lone file; empty if it is absent."""
        if folder.is_file():
            return {folder.name: self._hash(folder)}
        paths = progress(files_under(folder), f"Checking {folder.name}")
        return {path.relative_to(folder).as_posix(): self._hash(path) for path in paths}

    def _hash(self, path: Path) -> str:
        stat = path.stat()
        # The change time catches edits by tools that restore the modification time.
        stamp = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        known = self._known.get(str(path))
        if known and known[0] == stamp:
            return known[1]
        settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
        digest = content_hash(path)
        if settled:
            self._known[str(path)] = [stamp, digest]
        return digest

    def save(self) -> None:
        write_json(self._memory, self._known)
