"""Our stored artefacts. Each carries a header with its kind, format version and metadata."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hvna.io import InputError, replacing

FORMAT_VERSION = 1
Metadata = dict[str, Any]
ZIP_DAMAGE = (zipfile.BadZipFile, RuntimeError, EOFError, zlib.error)
_BYTES_AT_ONCE = 2**22


def make_header(kind: str, metadata: Metadata) -> str:
    header = {"kind": kind, "version": FORMAT_VERSION, "notes": metadata}
    return json.dumps(header | {"checksum": _checksum(metadata)})


def _checksum(metadata: Metadata) -> int:
    return zlib.crc32(json.dumps(metadata).encode())


def parse_header(header: str | bytes, kind: str, path: Path) -> Metadata:
    found = json.loads(header)
    if found["kind"] != kind:
        raise InputError(f"{path} holds {found['kind']}, not {kind}.")
    if found["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found['version']}, and this hvna reads up to "
            f"{FORMAT_VERSION}. Upgrade hvna."
        )
    if found["checksum"] != _checksum(found["notes"]):
        raise ValueError("its header's checksum does not match")
    return dict(found["notes"])


@contextmanager
def opening(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Explain a failure to read one of our own files."""
    if not path.exists():
        raise InputError(f"{path} is missing. Run `dvc repro` to make it.")
    damage += (OSError, ValueError, KeyError, TypeError)
    try:
        yield
    except damage as error:
        raise InputError(
            f"{path} is damaged or was not written by hvna ({error}). "
            "docs/scale.md says how to make it again, under Damage."
        ) from error


def write_table(path: Path, kind: str, table: pa.Table | pd.DataFrame, **metadata: Any) -> None:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    table = table.replace_schema_metadata({"hvna": make_header(kind, metadata)})
    with replacing(path) as scratch:
        # Statistics would be bytes that no checksum covers.
        pq.write_table(table, scratch, write_page_checksum=True, write_statistics=False)


def read_table(path: Path, kind: str) -> tuple[pa.Table, Metadata]:
    with (
        opening(path, pa.ArrowException),
        pq.ParquetFile(path, page_checksum_verification=True) as file,
    ):
        metadata = parse_header(file.schema_arrow.metadata[b"hvna"], kind, path)
        return file.read(), metadata


def read_frame(path: Path, kind: str) -> pd.DataFrame:
    frame: pd.DataFrame = read_table(path, kind)[0].to_pandas()
    return frame


class Sliceable(Protocol):
    """An array, or one on disk that gives some of its rows at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> NDArray[Any]: ...


def write_arrays(path: Path, kind: str, arrays: Mapping[str, Sliceable], **metadata: Any) -> None:
    """An uncompressed npz file, so that `map_arrays` can map it into memory."""
    header = np.frombuffer(make_header(kind, metadata).encode(), np.uint8)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in {"header": header, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_npy(member, array)


def _write_npy(file: IO[bytes], array: Sliceable) -> None:
    """As `np.save`, but with only a part in memory at a time."""
    first = array[:1]
    layout = {"descr": np.lib.format.dtype_to_descr(first.dtype), "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, layout | {"fortran_order": False})
    step = 1 + _BYTES_AT_ONCE // max(first.nbytes, 1)
    for start in range(0, len(array), step):
        file.write(array[start : start + step].tobytes())


def map_arrays(
    path: Path, kind: str, check: bool = True
) -> tuple[dict[str, NDArray[Any]], Metadata]:
    """Read-only views into the file; `np.load` ignores `mmap_mode` for npz."""
    arrays = {}
    with (
        opening(path, *ZIP_DAMAGE),
        path.open("rb") as file,
    ):
        content = np.memmap(file, mode="r")
        archive = zipfile.ZipFile(file)
        if check and archive.testzip():
            raise ValueError("its checksum does not match")
        for member in archive.infolist():
            # A zip member's data follows 30 fixed bytes, its name and its extra field.
            name_and_extra = struct.unpack_from("<HH", content.data, member.header_offset + 26)
            file.seek(member.header_offset + 30 + sum(name_and_extra))
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            values = np.frombuffer(content, dtype, int(np.prod(shape)), file.tell())
            arrays[member.filename.removesuffix(".npy")] = values.reshape(shape)
        return arrays, parse_header(arrays.pop("header").tobytes(), kind, path)


def read_checksums(path: Path) -> list[int]:
    with opening(path, *ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
        return [member.CRC for member in archive.infolist()]
