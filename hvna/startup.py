"""What each stage and command sets for its process, before it imports the large libraries."""

import atexit
import gc
import sys
from types import TracebackType


def _quiet_interrupt(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """Ctrl-C may come while a stage is still importing, before it can catch anything."""
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, error, trace)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would list its objects as leaks
        gc.freeze()


def prepare_process() -> None:
    sys.excepthook = _quiet_interrupt
    # Searching the libraries' objects for garbage, as they load and again at the end, would take
    # a third of a short stage's time.
    gc.set_threshold(10_000)
    atexit.register(_skip_last_collection)
