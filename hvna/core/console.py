"""Messages and progress bars."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def say(message: str) -> None:
    print(message, flush=True)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate under a bar that shows on a terminal and stays out of logs."""
    console = Console(stderr=True)
    hidden = not console.is_terminal
    return track(items, label, total=total, console=console, transient=True, disable=hidden)
