"""Fetching a public study into a folder of raw data. A second run goes on, and repairs."""

import logging
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from pathlib import Path

import pooch

from hvna.data.public.studies import HERE, STUDIES
from hvna.io import InputError, content_hash, progress, say, write_text

HOST = "https://raw.githubusercontent.com"
_TRIES, _AT_ONCE, _PATIENCE = 3, 8, 30  # the last in seconds


def download(name: str, folder: Path, host: str = HOST) -> None:
    """The tables come last, so a study that is incomplete cannot be run."""
    if not host.startswith(("http://", "https://")):
        raise InputError(f"--mirror {host} must start with http:// or https://.")
    study, unfinished = STUDIES[name], folder.with_name(f".{folder.name}-download")
    listed = (line.split() for line in (HERE / f"{name}.sha256").read_text().splitlines())
    checksums = {path: checksum for checksum, path in listed}
    pooch.get_logger().setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        sources = Path(scratch) if study.names_viewers else unfinished

        def fetch(path: str) -> None:
            is_image = path.startswith(f"{study.images}/")
            target = folder / "images" / Path(path).name if is_image else sources / path
            if target.exists():
                if content_hash(target) == checksums[path]:
                    return
                _set_aside(target, folder)
            _fetch(f"{host.rstrip('/')}/{study.source}/{path}", checksums[path], target)

        say(f"Fetching or checking {len(checksums):,} files from {host}.")
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            list(progress(pool.map(fetch, checksums), "Downloading", len(checksums)))
        finally:
            pool.shutdown(cancel_futures=True)
        tables = study.convert(sources)
    texts = {path: one.to_csv(index=False, lineterminator="\n") for path, one in tables.items()}
    for path, text in ({"SOURCE.txt": f"{study.credit}\n"} | texts).items():
        if (target := folder / path).exists():
            if target.read_bytes() == text.encode():
                continue
            _set_aside(target, folder)
        write_text(target, text)
    shutil.rmtree(unfinished, ignore_errors=True)
    say(f"{study.credit}\n{folder} is ready. Run it with `dvc exp run -S study={name}`.")


def _fetch(url: str, checksum: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    for left in reversed(range(_TRIES)):
        try:
            downloader = pooch.HTTPDownloader(timeout=_PATIENCE)
            pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader)
        except (OSError, ValueError) as error:  # the latter if the checksum is wrong
            first = _first_cause(error)
            is_wrong = type(error) is ValueError or isinstance(first, IncompleteRead)
            cause = "it came cut off or altered" if is_wrong else first
            if not left:
                raise InputError(
                    f"{url} could not be fetched ({cause}). Check the network and run the command "
                    "again; it goes on from here."
                ) from error
            if is_wrong:
                say(f"Fetching {target.name} again: {cause}.")
        else:
            return


def _first_cause(error: BaseException) -> BaseException:
    """Such as `Connection refused`, which the libraries wrap several times."""
    inner = error.__cause__ or error.__context__
    return _first_cause(inner) if inner else error


def _set_aside(path: Path, folder: Path) -> None:
    """The change may be the user's own."""
    name = f"{path.stem}-{content_hash(path)[:8]}{path.suffix}"
    (kept := folder.with_name(f"{folder.name}-altered") / name).parent.mkdir(exist_ok=True)
    shutil.move(path, kept)
    say(f"{path} is cut off or altered, so it is fetched again. The old one is now {kept}.")
