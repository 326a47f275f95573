"""Each stage's code, as hashes of the modules that it imports. DVC does not follow imports.

Comments, docstrings and layout change no hash.
"""

import ast
import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from hvna.io import hash_files, replacing, write_json
from hvna.pipeline.paths import CODE, TEMPLATE
from hvna.pipeline.stage import pipeline

_ROOTS = {"hvna": Path(__file__).parents[2], "stages": TEMPLATE}


class CodeHasher:
    def __init__(self, roots: Mapping[str, Path] = _ROOTS) -> None:
        """`roots` has the folder that holds each of our packages."""
        self._roots = roots
        self._read = cache(self._read_module)

    def of_stage(self, stage: str) -> dict[str, str]:
        """By module, and for a package's templates by file."""
        hashes: dict[str, str] = {}
        waiting = [f"stages.{stage}"]
        while waiting:
            module = waiting.pop()
            if module in hashes or not (path := self._find(module)):
                continue
            hashes[module], imported = self._read(path)
            waiting += [module.rpartition(".")[0], *imported]
            if path.name == "__init__.py":
                templates = hash_files(path.with_name("templates"))
                hashes |= {f"{module}/{name}": digest for name, digest in templates.items()}
        return dict(sorted(hashes.items()))

    def _find(self, module: str) -> Path | None:
        parts = module.split(".")
        if parts[0] not in self._roots:
            return None
        base = self._roots[parts[0]].joinpath(*parts)
        # Listed, since some file systems would find maps.py under the name of the class Maps.
        if not base.parent.is_dir() or parts[-1] not in {one.stem for one in base.parent.iterdir()}:
            return None
        return next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)

    @staticmethod
    def _read_module(path: Path) -> tuple[str, list[str]]:
        """Its hash, and whatever it imports that may be a module."""
        imported: list[str] = []
        outline = _outline(ast.parse(path.read_bytes(), path), imported)
        return hashlib.sha256(repr(outline).encode()).hexdigest(), imported


def _outline(node: Any, imported: list[str]) -> Any:
    """The syntax tree as plain lists, alike in every Python version. Its imports are noted."""
    if isinstance(node, list):
        return [_outline(one, imported) for one in node if not _never_runs(one)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Import):
        imported += [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        imported += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    fields = [(name, _outline(value, imported)) for name, value in ast.iter_fields(node)]
    return [type(node).__name__, *(pair for pair in fields if pair[1] not in (None, []))]


def _never_runs(node: Any) -> bool:
    """A docstring, or what is there for the type checker."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING"


def write_code_hashes() -> None:
    hasher = CodeHasher()
    with replacing(CODE) as scratch:
        for name, stage in pipeline()["stages"].items():
            if not stage.get("always_changed"):
                write_json(scratch / f"{name}.json", hasher.of_stage(name))
