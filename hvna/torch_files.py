"""Files of `torch.save`, read without running their code."""

import pickle
import warnings
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from hvna.io import InputError

_DTYPES = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
}


def load_tensors(path: Path) -> Any:
    import torch  # slow to load

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if file.peek(2).startswith(b"PK"):
                return torch.load(file, map_location="cpu", weights_only=True)
            return _load_unzipped(file)
        except Exception as error:  # a damaged pickle can fail with any type of error
            raise InputError(
                f"{path} is cut off, or holds more than tensors and plain values, and hvna never "
                "runs a file's code. Download it again."
            ) from error


@dataclass
class _View:
    """Stands in for a tensor until its storage has been read."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="utf-8")
        self.dtypes: dict[str, str] = {}  # by storage

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _View(*arguments[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module in ("torch", "torch.cuda") and name in _DTYPES:
            return _DTYPES[name]
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")

    def persistent_load(self, saved: Any) -> str:
        _, dtype, key, _, _, part_of_another = saved
        if part_of_another or dtype not in _DTYPES.values():
            raise pickle.UnpicklingError("it has a storage of another kind")
        self.dtypes[key] = dtype
        return str(key)


def _load_unzipped(file: IO[bytes]) -> Any:
    """The format before torch 1.6, which published checkpoints and grid features have.

    Since 2.16, torch reads it only by running its code. It is five pickles (three of a header, the
    content, and the order of the storages), and then each storage's length and values.
    """
    import torch

    for _ in range(3):
        _Unpickler(file).load()
    content, storages = (reader := _Unpickler(file)).load(), {}
    for key in _Unpickler(file).load():
        length, dtype = int.from_bytes(file.read(8), "little"), np.dtype(reader.dtypes[key])
        values = np.frombuffer(file.read(length * dtype.itemsize), dtype, length)
        storages[key] = torch.tensor(values)

    def with_tensors(value: Any) -> Any:
        if isinstance(value, _View):  # torch checks that the view lies within its storage
            return storages[value.storage].as_strided(value.shape, value.strides, value.offset)
        if isinstance(value, dict):
            return {key: with_tensors(one) for key, one in value.items()}
        return list(map(with_tensors, value)) if isinstance(value, list | tuple) else value

    return with_tensors(content)
