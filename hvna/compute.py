"""Where models run, and running a stage in several processes under torchrun."""

import logging
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor

from hvna.config import ComputeSettings
from hvna.io import InputError, replacing, say

CALLS = Path("data/resume/calls")  # where the first machine asks `hvna worker` to join a stage
MACHINE = "HVNA_MACHINE"  # the variable that gives a worker's stage its machine's number
_PATIENCE = timedelta(hours=6)  # one process may wait this long for the slowest to finish
_options = ComputeSettings()  # per process, as torch's own are


def configure(compute: ComputeSettings) -> None:
    global _options
    _options = compute


def options() -> ComputeSettings:
    return _options


def pick_device() -> torch.device:
    """This process's GPU, or the CPU if there is none."""
    if torch.cuda.is_available():
        torch.backends.cudnn.allow_tf32 = False  # or convolutions and LSTMs would not be float32
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def name_device() -> str:
    device = pick_device()
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


@cache
def cpu_lacks_bfloat16() -> bool:
    """torch then multiplies in plain loops, and a step that took seconds takes minutes."""
    is_x86 = torch.cpu.get_capabilities().get("architecture") == "x86_64"
    return is_x86 and not torch.ops.mkldnn._is_mkldnn_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    if _options.bf16 and device.type == "cpu" and cpu_lacks_bfloat16():
        raise InputError("this processor has no fast bfloat16. Set compute.bf16=false.")
    return torch.autocast(device.type, torch.bfloat16, enabled=_options.bf16)


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    # Only from pinned memory does a copy overlap with the GPU's work.
    pinned = tensor.pin_memory() if _options.prefetch and device.type == "cuda" else tensor
    return pinned.to(device, non_blocking=True)


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def total(values: Tensor) -> Tensor:
    """The sum over all processes, which waits for each of them."""
    if size() > 1:
        dist.all_reduce(values := values.clone())
    return values


def wait_for_all() -> None:
    total(torch.zeros(1, device=pick_device())).item()


def run_everywhere(work: Callable[[], None], script: str, compute: ComputeSettings) -> None:
    """Call `work` here or, if `compute` asks for several processes, start `script` in each."""
    configure(compute)
    if "TORCHELASTIC_RUN_ID" in os.environ:
        _work_in_group(work)
    elif compute.processes * compute.machines > 1:
        _launch(Path(script).resolve(), compute)
    else:
        work()


def _launch(script: Path, compute: ComputeSettings) -> None:
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import main as torchrun

    if 0 < (cards := torch.cuda.device_count()) < compute.processes:
        raise InputError(f"compute.processes: this machine has {cards} GPUs. Use at most {cards}.")
    search = [str(script.parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    os.environ.setdefault(
        "OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // compute.processes))
    )
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    counts = [f"--nnodes={compute.machines}", f"--nproc-per-node={compute.processes}"]
    try:
        with _meeting(script.stem, compute) as meeting:
            torchrun([*meeting, *counts, "--module", f"{script.parent.name}.{script.stem}"])
    except ChildFailedError as error:
        raise InputError("a process failed; its message is above.") from error
    except SignalException as stop:
        raise SystemExit(128 + stop.sigval) from None


@contextmanager
def _meeting(stage: str, compute: ComputeSettings) -> Iterator[list[str]]:
    """torchrun's options for finding the other processes. The first machine calls the workers."""
    if compute.machines == 1:
        yield ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        return
    number, patience = int(os.environ.get(MACHINE, 0)), _PATIENCE.total_seconds()
    options = [
        f"--rdzv-endpoint={compute.rendezvous}",
        f"--rdzv-conf=timeout={patience:.0f}",
        f"--node-rank={number}",
    ]
    if number:
        yield options
        return
    shutil.rmtree(CALLS, ignore_errors=True)
    with replacing(CALLS / f"{stage}-{uuid4().hex}") as call:
        call.mkdir()
        for other in range(1, compute.machines):
            (call / f"{other}.free").touch()
    say("Waiting until `hvna worker` runs in this folder on each further machine.")
    try:
        yield options
    finally:
        shutil.rmtree(CALLS, ignore_errors=True)


def _work_in_group(work: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # end at once, before the others miss this one
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    if (device := pick_device()).type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    work()
    dist.destroy_process_group()


def _end_with(parent: int) -> None:
    """A killed torchrun leaves its workers running, and they would race with the rerun."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
