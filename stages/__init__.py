"""One script per DVC stage; each also runs as `python -m stages.NAME`."""
