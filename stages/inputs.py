"""Fix the settings of this run, and list the content of all that it reads from outside."""

from hvna.io import exit_on_error
from hvna.pipeline.inputs import prepare_run
from hvna.pipeline.settings import load_settings_here

if __name__ == "__main__":
    with exit_on_error():
        prepare_run(*load_settings_here())
