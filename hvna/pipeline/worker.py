"""`hvna worker`: a further machine's part in every stage that the first machine shares."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from hvna import compute
from hvna.io import InputError, say
from hvna.pipeline.paths import TEMPLATE

_POLL_SECONDS = 0.5


def serve() -> None:
    """Until it is stopped. The first machine leaves each call in the folder that they share."""
    if not Path("dvc.yaml").exists():
        raise InputError("there is no dvc.yaml here. Run this in the study's shared folder.")
    say("Waiting for the first machine. Ctrl-C stops this worker.")
    served: set[Path] = set()
    while True:
        for call in set(compute.CALLS.glob("[!.]*")) - served:
            served.add(call)
            if number := _claim(call):
                _take_part(call, number)
        time.sleep(_POLL_SECONDS)


def _claim(call: Path) -> int | None:
    """This machine's number, unless others have taken them all. Only one can rename a file."""
    for place in sorted(call.glob("*.free")):
        with suppress(FileNotFoundError):
            place.rename(place.with_suffix(".taken"))
            return int(place.stem)
    return None


def _take_part(call: Path, number: int) -> None:
    stage = call.name.partition("-")[0]
    say(f"Joining {stage} as machine {number + 1}.")
    command = [sys.executable, "-m", f"stages.{stage}"]
    path = os.pathsep.join(filter(None, [str(TEMPLATE), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {compute.MACHINE: str(number), "PYTHONPATH": path}
    with subprocess.Popen(command, env=variables) as process:
        try:
            # The first machine withdraws a call when it ends, and any that a killed run left.
            while process.poll() is None and call.exists():
                time.sleep(_POLL_SECONDS)
        finally:
            process.terminate()
    say(f"Left {stage}.")
