"""Messages and progress bars."""

import os
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def _is_first_process() -> bool:
    """Under torchrun, one process speaks for all."""
    return os.environ.get("LOCAL_RANK", "0") == "0"


def say(message: str) -> None:
    if _is_first_process():
        print(message, flush=True)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate under a bar that shows on a terminal and stays out of logs."""
    console = Console(stderr=True)
    if not (console.is_terminal and _is_first_process()):
        return items
    return track(items, label, total=total, console=console, transient=True)
