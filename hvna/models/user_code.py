"""A user's `module:function`: calling it, and finding the files that its model is made from."""

import ast
import inspect
import os
import random
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from hvna.io import InputError, files_under

_NAME = re.compile(r"(?P<module>\w[\w.]*|.+\.py):(?P<function>\w+)")
# Libraries read some of these in their own native code, where Python does not see it.
_WEIGHT_SUFFIXES = (
    *(".bin", ".ckpt", ".gguf", ".h5", ".onnx", ".pt", ".pth", ".safetensors"),
    *(".joblib", ".npy", ".npz", ".pkl"),
)
_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")


def is_user_model(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def build_user_model(name: str) -> Any:
    """What the function returns. An error in the user's code keeps its traceback."""
    import torch  # slow to load

    function = getattr(module := _import(name), name.rpartition(":")[2], None)
    if not callable(function):
        raise InputError(f"model {name}: {module.__file__} has no such function.")
    try:
        inspect.signature(function).bind()
    except TypeError:  # it takes arguments, so it is the model itself
        return function
    # So that any weights that it does not load are the same in every stage.
    random.seed(0)
    torch.manual_seed(0)
    return function()


def _import(name: str) -> ModuleType:
    module, folder = name.rpartition(":")[0], Path.cwd()
    if module.endswith(".py"):
        path = Path(module).expanduser().absolute()
        module, folder = path.stem, path.parent
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    # Cached bytecode can miss an edit that is made within a second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"model {name}: there is no {module.replace('.', '/')}.py in {folder}, and no such "
            "package is installed."
        ) from error
    finally:
        sys.dont_write_bytecode = before


def files_of_user_model(name: str) -> list[Path]:
    """Its modules, the files that building it reads, and the weights that its code names."""
    loaded_before = set(sys.modules)
    with _watching_reads() as read:
        build_user_model(name)
    entry = _import(name)
    package = entry.__name__.partition(".")[0]
    waiting = [Path(str(entry.__file__))]
    for module_name in set(sys.modules) - loaded_before:
        file = vars(sys.modules[module_name]).get("__file__")
        if file and (module_name.partition(".")[0] == package or _is_the_users(Path(file))):
            waiting.append(Path(file))
    for path in filter(_is_the_users, read):
        waiting.append(path)
        if path.name == "config.json":  # a folder of transformers'
            waiting += _weights_in(path.parent)

    found: set[Path] = set()
    while waiting:
        path = waiting.pop().absolute()
        if path not in found and path.is_file():
            found.add(path)
            waiting += _named_in(path) if path.suffix == ".py" else []
    here = Path.cwd()
    return sorted(path.relative_to(here) if path.is_relative_to(here) else path for path in found)


@contextmanager
def refusing_other_reads(name: str, known: Iterable[Path]) -> Iterator[None]:
    """While a user's model answers. A change to a file that is not `known` would go unseen."""
    here, allowed = Path.cwd(), {path.absolute() for path in known}

    def check(path: Path) -> None:
        is_beside = path.is_relative_to(here) and not path.is_relative_to(here / "data")
        is_unseen = is_beside and path not in allowed and path.suffix != ".py"
        if is_unseen and _is_the_users(path) and path.is_file():
            raise InputError(
                f"model {name} reads {path.relative_to(here)} only as it answers, so a change to "
                "that file would leave old results in place. Read it in build()."
            )

    with _watching_reads(check) if is_user_model(name) else nullcontext():
        yield


@contextmanager
def _watching_reads(check: Callable[[Path], None] | None = None) -> Iterator[set[Path]]:
    """Afterwards the set has the files that were read and not written, as a cache would be."""
    read, written, is_on = set[Path](), set[Path](), True

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if is_on and event == "open" and isinstance(arguments[0], str | os.PathLike):
            if sys._getframe(1).f_globals.get("__name__") == "tokenize":
                return  # a line of source for a warning or a traceback
            path = Path(arguments[0]).absolute()
            (written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else read).add(path)
            if check and path not in written:
                check(path)

    sys.addaudithook(note)  # which cannot be removed
    try:
        yield read
    finally:
        is_on = False
        read -= written


def _is_the_users(path: Path) -> bool:
    """Not a file of an installed library, of the system, or of a hidden folder such as a cache."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    others: list[str | Path] = [*libraries, Path(__file__).parents[1], *_SYSTEM_FOLDERS]
    if any(map(path.is_relative_to, others)) or "__pycache__" in path.parts:
        return False
    folders = Path(os.path.relpath(path)).parts[:-1]
    return not any(name.startswith(".") and name != ".." for name in folders)


def _named_in(module: Path) -> list[Path]:
    """What it may load later: local modules that it imports, and weights that its strings name."""
    found = []
    for node in ast.walk(ast.parse(module.read_bytes())):
        for folder in (module.parent, Path.cwd()):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent = getattr(node, "module", None) or ""
                names = [parent, *(f"{parent}.{alias.name}".lstrip(".") for alias in node.names)]
                found += [folder / f"{name.replace('.', '/')}.py" for name in names]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                with suppress(OSError, ValueError, RuntimeError):  # most strings are no paths
                    found += _weights_in(folder / Path(node.value).expanduser())
    return found


def _weights_in(path: Path) -> list[Path]:
    is_too_wide = Path.cwd().is_relative_to(path.resolve()) or len(path.resolve().parts) < 3
    files = files_under(path) if path.is_dir() and not is_too_wide else [path]
    return [file for file in files if file.suffix.lower() in _WEIGHT_SUFFIXES and file.is_file()]
