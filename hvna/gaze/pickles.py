"""Pickled DataFrames, read without running their code."""

import pickle
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hvna.core.errors import InputError

# All that a table of numbers, text and categories is built from, in pandas 1 to 3.
_ALLOWED = {
    "builtins": {"slice", "bytearray"},
    "functools": {"partial"},  # which can only wrap what is allowed here
    "numpy": {"dtype"},
    "numpy._core.multiarray": {"scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "pandas": {
        *("DataFrame", "Index", "MultiIndex", "RangeIndex", "CategoricalIndex"),
        *("Categorical", "CategoricalDtype", "StringDtype"),
    },
    "pandas._libs.arrays": {"__pyx_unpickle_NDArrayBacked"},
    "pandas._libs.internals": {"_unpickle_block"},
    "pandas.arrays": {"ArrowStringArray", "StringArray"},
    "pandas.core.arrays.categorical": {"Categorical"},
    "pandas.core.dtypes.dtypes": {"CategoricalDtype"},
    "pandas.core.frame": {"DataFrame"},
    "pandas.core.indexes.base": {"Index", "_new_Index"},
    "pandas.core.indexes.category": {"CategoricalIndex"},
    "pandas.core.indexes.frozen": {"FrozenList"},
    "pandas.core.indexes.multi": {"MultiIndex"},
    "pandas.core.indexes.range": {"RangeIndex"},
    "pandas.core.internals.managers": {"BlockManager"},
    "pyarrow.lib": {"py_buffer", "type_for_alias"},
}


def _empty_array(*_: object) -> Any:
    return np.empty(0)


def _checked_arrow_array(data: object) -> Any:
    """Arrow trusts its offsets, and damaged ones would be read out of bounds."""
    array = pa.lib._restore_array(data)
    array.validate(full=True)
    return array


def _old_block(values: Any, placement: Any, ndim: int) -> Any:
    """As pandas 1.3, of VQA-MHUG's time, pickles a block of columns."""
    return import_module("pandas._libs.internals")._unpickle_block(values, placement, ndim)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        # NumPy starts each array empty. The real constructor could make objects of raw bytes.
        if (module, name) in (("numpy", "ndarray"), ("numpy._core.multiarray", "_reconstruct")):
            return _empty_array
        if (module, name) == ("pyarrow.lib", "_restore_array"):
            return _checked_arrow_array
        if (module, name) == ("pandas.core.internals.blocks", "new_block"):
            return _old_block
        if module == "pandas.core.indexes.numeric":  # Int64Index and its kin, gone in pandas 2
            return pd.Index
        if name not in _ALLOWED.get(module, ()):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return super().find_class(module, name)


def read_pickled_frame(path: Path) -> pd.DataFrame:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            frame = _Unpickler(file).load()
        except Exception as error:  # a damaged pickle can fail with any type of error
            raise InputError(
                f"{path} is cut off or is more than a plain table ({error}), and hvna never runs "
                "a file's code. Download it again."
            ) from error
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{path} does not hold a pandas table. Download it again.")
    return frame
