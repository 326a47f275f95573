"""One script per DVC stage; each also runs as `python -m stages.NAME`."""

from hvna.startup import prepare_process

prepare_process()
