"""The one error that users are meant to see."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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
    except KeyboardInterrupt:
        sys.exit(130)


def some(names: Iterable[object], shown: int = 3) -> str:
    """The first few names, for a message: `a, b, c and 12 more`."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - shown:,} more" if len(listed) > shown else ""
    return ", ".join(listed[:shown]) + rest
