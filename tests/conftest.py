import os
from pathlib import Path

import pytest
from hypothesis import settings

from hvna.data.demo.generate import DemoSettings, generate
from tests.helpers import prepare_study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("HVNA_REFERENCE_DATA")
    if not folder:
        pytest.skip("HVNA_REFERENCE_DATA does not name the folder of real data and oracles")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A small demo's raw folder. Read it only. It scores 25 images: fewer would be a fold each."""
    folder = tmp_path_factory.mktemp("raw") / "demo"
    generate(folder, DemoSettings(seed=1, train_scenes=20, val_scenes=63, viewers=5))
    return folder


@pytest.fixture
def study(demo, tmp_path, monkeypatch):
    """The current folder, set up for `run_stages` on a copy of the small demo."""
    prepare_study(demo, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
