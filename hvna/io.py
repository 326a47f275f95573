"""Errors, messages, and finding, reading and writing files."""

import errno
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TextIO, TypeVar

import msgspec
from rich.console import Console
from rich.progress import track

T = TypeVar("T")

MAX_TEXT_BYTES = 4 * 10**9
_SECONDS_TO_TELL = 15

# Hidden files, and what archivers, file managers and open spreadsheets leave behind.
_CLUTTER = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")


class InputError(Exception):
    """Bad input. The message names the file or key, the cause and the fix."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with one message and no traceback on bad input or a system error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(
            f"error: there is not enough memory ({error or 'none is left'}). Close other programs, "
            "or use smaller maps: --size, or resize.size and remap.size."
        )
    except RuntimeError as error:  # as torch reports it, for a GPU and for the CPU
        if not re.search("out of memory|can't allocate memory", str(error)):
            raise
        sys.exit(
            "error: the model does not fit in the device's memory. Set extract.dtype=bfloat16, or "
            "lower extract.max_pixels or train.batch_size."
        )
    except KeyboardInterrupt:
        sys.exit(130)


def some(names: Iterable[object], shown: int = 3) -> str:
    """The first few names, for a message: `a, b, c and 12 more`."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - shown:,} more" if len(listed) > shown else ""
    return ", ".join(listed[:shown]) + rest


def _is_first_process() -> bool:
    """Under torchrun, one process speaks for all."""
    return os.environ.get("LOCAL_RANK", "0") == "0"


def say(message: str) -> None:
    if _is_first_process():
        print(message, flush=True)


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate under a bar that shows on a terminal and stays out of logs."""
    console = Console(stderr=True)
    if not (console.is_terminal and _is_first_process()):
        return items
    return track(items, label, total=total, console=console, transient=True)


def estimating[T](items: Sequence[T], label: str) -> Iterator[T]:
    """Says once how long the rest will take, as soon as that can be told, if it is long."""
    start, is_told = time.monotonic(), False
    for done, item in enumerate(items):
        if not is_told and (spent := time.monotonic() - start) > _SECONDS_TO_TELL and done:
            is_told, minutes = True, spent / done * (len(items) - done) / 60
            if minutes >= 2:
                amount = (
                    f"{minutes:.0f} more minutes"
                    if minutes < 120
                    else f"{minutes / 60:.0f} more hours"
                )
                say(f"{label} will take about {amount}.")
        yield item


def files_under(folder: Path, _parents: frozenset[Path] = frozenset()) -> list[Path]:
    """Every file below `folder`, sorted, through links. An absent folder has none."""
    if not folder.is_dir():
        for path in (folder, *folder.parents):
            _refuse_broken_link(path)
        return []
    real = folder.resolve()
    if real in _parents:
        return []
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(_CLUTTER):
            continue
        path = folder / entry.name
        found += [path] if entry.is_file() else files_under(path, _parents | {real})
    return found


def _refuse_broken_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path} is a link to {path.readlink()}, which does not exist. "
            "Point the link at an absolute path, or remove it."
        )


def find_files(folder: Path, *patterns: str) -> list[Path]:
    """The files at any depth whose name fits a pattern, in any letter case."""
    return [
        path
        for path in files_under(folder)
        if any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in patterns)
    ]


def find_optional(folder: Path, *patterns: str) -> Path | None:
    """The one file that fits, if there is one."""
    found = find_files(folder, *patterns)
    if len(found) > 1:
        raise InputError(f"{folder} holds {some(found)}; only one can be used. Remove the others.")
    return found[0] if found else None


def find_file(folder: Path, *patterns: str, fix: str) -> Path:
    """The one file that fits; `fix` tells the user how to get it."""
    found = find_optional(folder, *patterns)
    if found is None:
        raise InputError(f"{folder} has no {' or '.join(patterns)}. {fix}")
    return found


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path) -> dict[str, str]:
    """By each file's path within `folder`."""
    return {path.relative_to(folder).as_posix(): content_hash(path) for path in files_under(folder)}


def plain_suffix(path: Path) -> str:
    """`.csv` of `a.CSV` and of `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> Iterator[TextIO]:
    """UTF-8 or UTF-16 text, gzipped if the name says so."""
    if path.stat().st_size > max_bytes:
        raise _too_large(path, max_bytes)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Download it again.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    with open_text(path, max_bytes) as file:
        text = file.read(max_bytes + 1 if path.suffix.lower() == ".gz" else -1)
    if len(text) > max_bytes:
        raise _too_large(path, max_bytes)
    return text


def _too_large(path: Path, max_bytes: int) -> InputError:
    return InputError(f"{path} is past the limit of {max_bytes / 1e9:g} GB. Split it.")


def read_json[T](path: Path, shape: type[T]) -> T:
    """Parse only the fields that `shape` names, which keeps gigabyte files cheap."""
    try:
        return msgspec.json.decode(read_text(path), type=shape)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} does not have the expected layout: {error}. Check that it is the right file."
        ) from error
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is cut off or is not JSON: {error}. Download or unpack it again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    _remove(scratch)
    try:
        with explaining_no_room(path):
            yield scratch
            if scratch.is_dir():
                _remove(path)
            scratch.replace(path)
    finally:
        _remove(scratch)


@contextmanager
def explaining_no_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Within another scratch folder, the outer path is the one that the user knows.
        if any(parent.suffix == ".partial" for parent in path.parents):
            raise
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"there is no room to write {path} ({os.strerror(error.errno)}). Free some space "
            "and run again; `dvc gc --workspace` drops other experiments' outputs."
        ) from error


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
