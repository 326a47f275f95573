"""Draw the demo study's raw data."""

from pathlib import Path

from hvna.config import parse_yaml, validated
from hvna.data.demo.generate import DemoSettings, refresh
from hvna.io import InputError, exit_on_error, read_text
from hvna.pipeline.paths import DEMO

_PRESET = Path("studies/demo.yaml")


def _read_settings() -> DemoSettings:
    preset = parse_yaml(read_text(_PRESET), _PRESET)
    if not isinstance(preset, dict) or "demo" not in preset:
        raise InputError(f"{_PRESET}: demo is missing. Restore it.")
    return validated(preset["demo"], DemoSettings, f"{_PRESET}: demo")


def main() -> None:
    refresh(DEMO, settings := _read_settings())
    # This stage runs before the settings are fixed, and DVC records them as they are at its end.
    if _read_settings() != settings:
        raise InputError(f"{_PRESET} changed while the demo was drawn. Run it again.")


if __name__ == "__main__":
    with exit_on_error():
        main()
