"""Draw the demo study's raw data."""

from pathlib import Path

from hvna.core.errors import InputError, exit_on_error
from hvna.core.preset import load_study
from hvna.datasets.demo.refresh import refresh


def main() -> None:
    settings = load_study("demo").demo
    if settings is None:
        raise InputError("studies/demo.yaml: demo is missing. Restore it.")
    refresh(Path("data/raw/demo"), settings)
    # This stage runs before the settings are fixed, and DVC records them as they are at its end.
    if load_study("demo").demo != settings:
        raise InputError("studies/demo.yaml: demo changed while the demo was drawn. Run again.")


if __name__ == "__main__":
    with exit_on_error():
        main()
