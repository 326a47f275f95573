"""Kills, several processes, damage and full disks."""

import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load

from hvna.attention import read_attention
from hvna.compute import configure
from hvna.config import ComputeSettings
from hvna.io import InputError
from hvna.pipeline.paths import ATTENTION
from hvna.training import trainer
from tests.additions import apply_edits
from tests.helpers import ROOT, Checkout, edit_yaml, flip_a_byte, run_stages
from tests.tiny_models import save_tiny_blip
from tests.warm import warm_commands

PREPARE = ["questions", "split", "convert", "targets"]
PRESET = "studies/demo.yaml:"
SUPERVISED = [f"{PRESET}mcan.dropout=0.1", f"{PRESET}train.epochs=2", f"{PRESET}train.batch_size=3"]
SUPERVISED += ["compute.save_every=0", "model.feature=region", "supervision.finetune_epochs=1"]


@pytest.fixture(autouse=True)
def _default_options():
    yield
    configure(ComputeSettings())


def stop_at_save(monkeypatch, number):
    saves, save = iter(range(1, 1000)), trainer.save_state

    def stopping(*state):
        save(*state)
        if next(saves) == number:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "save_state", stopping)


def results():
    return [
        Path(name).read_bytes()
        for name in ("data/model/weights.safetensors", "reports/training.csv")
    ]


@pytest.mark.parametrize(
    ("settings", "save"),
    [
        ("supervision.mode=multitask", 1),  # within an epoch
        ("model.name=san compute.prefetch=true", 2),  # between two
        ("supervision.mode=finetune prior.source=predictor", 7),
    ],
)
def test_training_resumes_to_the_same_weights(study, monkeypatch, capsys, settings, save):
    settings = [*SUPERVISED, *settings.split()]
    run_stages(*settings, "compute.prefetch=false", only=[*PREPARE, "train", "finetune"])
    undisturbed = results()
    stop_at_save(monkeypatch, save)
    with pytest.raises(KeyboardInterrupt):
        run_stages(*settings, only=["train", "finetune"])
    capsys.readouterr()
    run_stages(*settings, only=["train", "finetune"])
    assert "Resuming after step" in capsys.readouterr().out
    assert results() == undisturbed
    assert not list(Path("data/resume").rglob("*.pt"))


def test_another_configurations_state_is_not_used_and_a_damaged_one_is_named(
    study, monkeypatch, capsys
):
    quick = f"{PRESET}train.max_steps=26"
    stop_at_save(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        run_stages(*SUPERVISED, quick, only=[*PREPARE, "train"])
    for other in ("seed=1", f"{PRESET}train.rate=0.001", f"{PRESET}features.dtype=float32"):
        run_stages(*SUPERVISED, quick, other, only=["convert", "train"])
        assert "Resuming" not in capsys.readouterr().out
    flip_a_byte(next(Path("data/resume").rglob("model.pt")))
    with pytest.raises(InputError, match=r"model\.pt is damaged. Delete it"):
        run_stages(*SUPERVISED, quick, only=["convert", "train"])


def test_one_changed_bit_in_a_stored_file_is_an_error(study):
    run_stages()
    for name, stage in {
        "features/grid/shard-00000.npz": "extract",
        "model/weights.safetensors": "extract",
        "model/model.json": "extract",
        "attention.parquet": "remap",
        "remapped/machine.npz": "score",
        "gaze/fixations.parquet": "score",
    }.items():
        flip_a_byte(path := Path("data", name))
        with pytest.raises(InputError, match=f"{name} is damaged"):
            run_stages(only=[stage])
        flip_a_byte(path)


def test_with_no_room_each_stage_says_so_and_keeps_what_it_had(study, capsys):
    # With capsys, output goes to memory and not to a file under the same limit.
    def files():
        return {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}

    run_stages()
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for stage in (
        "questions",
        "split",
        "gaze",
        "convert",
        "train",
        "finetune",
        "extract",
        "remap",
        "score",
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(InputError, match=r"no room to write (data|reports)/\w"):
                run_stages(only=[stage])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert files() == before


def stage_process(name):
    run_stages(only=[])
    environment = os.environ | {"PYTHONPATH": f"{Path.cwd()}{os.pathsep}{ROOT}"}
    return subprocess.Popen(
        [sys.executable, "-m", f"stages.{name}"], env=environment, stdout=subprocess.PIPE, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("network", ["mcan", "san"])
def test_two_processes_give_the_gradients_of_one(study, network):
    """At a rate of almost 0, Adam's first moment is a weighted sum of the steps' gradients."""
    recipe = {
        "batch_size": 7,
        "rate": 1e-20,
        "epochs": 9000,
        "reduction": "mean" if network == "san" else "sum",
    }
    edit_yaml(study / "studies/demo.yaml", train=recipe)
    edit_yaml(
        study / "params.yaml",
        model={"name": network, "feature": "region"},
        supervision={"mode": "multitask"},
    )
    # Python imports this at its start. The second save waits, so that the first can be read.
    (study / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "def wait(event, arguments):\n"
        "    if event == 'os.rename' and os.path.exists(arguments[1]):\n"
        "        time.sleep(600 * str(arguments[1]).endswith('model.pt'))\n"
        "sys.addaudithook(wait)\n"
    )
    run_stages(only=PREPARE)
    moments = []
    for processes in (1, 2):
        edit_yaml(study / "params.yaml", compute={"processes": processes, "save_every": 0})
        with stage_process("train") as process:
            while not (saved := list(study.glob("data/resume/train/*/model.pt"))):
                assert process.poll() is None
                time.sleep(0.005)
            state = torch.load(saved[0])
            process.kill()
            process.stdout.read()  # ends only when the workers have ended too
        averages = [one["exp_avg"].ravel() for one in state["optimiser"]["state"].values()]
        moments.append((state["progress"]["step"], np.concatenate(averages)))
        saved[0].unlink()
    (step, one), (same_step, two) = moments
    print(f"relative difference {np.linalg.norm(two - one) / np.linalg.norm(one):.1e}")
    assert step == same_step
    assert np.linalg.norm(two - one) < 1e-5 * np.linalg.norm(one)


@pytest.mark.slow
def test_two_processes_train_a_predictor_of_attention_as_well_as_one(study):
    """Its dropout differs between processes, so its losses agree only roughly."""
    edit_yaml(study / "params.yaml", prior={"source": "predictor"})
    run_stages(only=PREPARE)
    divergences = []
    for processes in (1, 2):
        edit_yaml(study / "params.yaml", compute={"processes": processes})
        with stage_process("train") as process:
            divergences.append(
                float(re.search(r"attention loss ([\d.]+\d)", process.stdout.read())[1])
            )
        assert process.returncode == 0
    print(f"KL {divergences}")
    assert divergences[1] == pytest.approx(divergences[0], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_ctrl_c_ends_training_without_a_traceback(study, capfd, processes):
    edit_yaml(study / "studies/demo.yaml", train={"epochs": 9000})
    edit_yaml(study / "params.yaml", compute={"processes": processes, "save_every": 0})
    run_stages(only=PREPARE)
    with stage_process("train") as process:
        while not list(study.glob("data/resume/train/*/model.pt")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert process.returncode == 130
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.slow
def test_two_processes_extract_each_of_an_odd_number_of_questions_once(study):
    path = study / "data/raw/demo/questions/val_balanced_questions.json"
    path.write_text(json.dumps(dict(list(json.loads(path.read_text()).items())[:271])))
    edit_yaml(study / "params.yaml", supervision={"holdout": None}, compute={"processes": 2})
    run_stages("compute.processes=1", only=[*PREPARE, "train", "finetune", "extract"])
    outputs = [Path(f"data/{name}.parquet") for name in ("predictions", "attention")]
    predictions, attention = pd.read_parquet(outputs[0]), read_attention(outputs[1])[0]
    for output in outputs:
        output.unlink()
    with stage_process("extract") as process:
        assert process.stdout.read().count("Answered 271 questions") == 1
    assert pd.read_parquet(outputs[0]).equals(predictions)
    for ours, theirs in zip(read_attention(outputs[1])[0], attention, strict=True):
        np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-6)


@pytest.mark.slow
def test_two_processes_train_the_adapter_of_one(study):
    """A batch of 4 often has one image, which leaves a process with nothing to do."""
    save_tiny_blip(study / "blip")
    edit_yaml(study / "params.yaml", model={"name": "./blip"}, supervision={"mode": "finetune"})
    edit_yaml(study / "studies/demo.yaml", train={"max_steps": 4})
    run_stages(only=[*PREPARE, "train", "encode", "adapt"])
    alone = load((path := study / "data/adapter/adapter_model.safetensors").read_bytes())
    shutil.rmtree(path.parent)
    edit_yaml(study / "params.yaml", compute={"processes": 2})
    with stage_process("adapt") as process:
        assert process.stdout.read().count("Training an adapter") == 1
    together = load(path.read_bytes())
    ours, theirs = (torch.cat([one[name].ravel() for name in alone]) for one in (together, alone))
    assert (ours - theirs).abs().mean() < 1e-5
    assert all(weights.any() for name, weights in alone.items() if "text_encoder" in name)


@pytest.mark.slow
def test_one_worker_serves_every_stage_of_a_run_on_two_machines(study):
    with socket.create_server(("127.0.0.1", 0)) as free:
        machines = {"machines": 2, "rendezvous": f"127.0.0.1:{free.getsockname()[1]}"}
    stages = ["train", "finetune", "extract"]
    edit_yaml(study / "params.yaml", supervision={"mode": "finetune", "finetune_epochs": 1})
    run_stages(only=[*PREPARE, *stages])
    alone = read_attention(ATTENTION)[0]
    edit_yaml(study / "params.yaml", compute=machines)
    shutil.copy(ROOT / "dvc.yaml", study)
    (study / "data/resume/calls/train-killed").mkdir(parents=True)  # left by an earlier run
    (study / "data/resume/calls/train-killed/1.free").touch()
    command = [Path(sys.executable).with_name("hvna"), "worker"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
        try:
            assert "Waiting" in worker.stdout.readline()
            assert "Joining train" in worker.stdout.readline()
            for stage in stages:
                with stage_process(stage) as first:
                    assert "hvna worker" in first.stdout.read()
                assert first.returncode == 0
        finally:
            worker.send_signal(signal.SIGINT)
        assert re.findall(r"Joining (\w+) as machine 2", worker.stdout.read()) == stages
    for ours, theirs in zip(read_attention(ATTENTION)[0], alone, strict=True):
        np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-3)


@pytest.mark.slow
def test_a_kill_in_each_stage_then_a_rerun_gives_the_undisturbed_metrics(tmp_path):
    def prepared(name):
        checkout = Checkout(tmp_path / name)
        (checkout.folder / "dvc.lock").unlink()
        small = {
            "demo": {"train_scenes": 100, "val_scenes": 100},
            "train": {"epochs": 4, "batch_size": 16},
        }
        edit_yaml(checkout.folder / "studies/demo.yaml", mcan={"dropout": 0.1}, **small)
        edit_yaml(
            checkout.folder / "params.yaml",
            supervision={"mode": "finetune"},
            compute={"save_every": 0},
        )
        return checkout

    undisturbed, killed = prepared("undisturbed"), prepared("killed")
    undisturbed.repro("score")
    # Each stage kills DVC and itself as it is about to finish its first file, or after saving.
    (hooks := tmp_path / "hooks").mkdir()
    hook = (
        "import os, signal, sys\n"
        "renames = []\n"
        "def kill(event, arguments):\n"
        "    if event == 'os.rename' and str(arguments[0]).endswith('.partial'):\n"
        "        renames.append(stage := os.environ['DVC_STAGE'])\n"
        f"        mark = {str(hooks)!r} + '/' + stage\n"
        "        fatal = {'train': 3, 'finetune': 3, 'extract': 5}.get(stage, 1)\n"
        "        if len(renames) == fatal and not os.path.exists(mark):\n"
        "            os.mkdir(mark)\n"
        "            os.killpg(int(os.environ['GROUP']), signal.SIGKILL)\n"
        "            os.kill(os.getpid(), signal.SIGKILL)\n"
        "sys.addaudithook(kill)\n"
    )
    apply_edits(killed.folder, [("stages/__init__.py", None, hook)])
    stages = list(yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"])
    path = f"{warm_commands()}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": killed.folder, "env": os.environ | {"PATH": path}}
    options |= {"start_new_session": True, "capture_output": True, "text": True}
    outputs = {}
    for stage, following in zip([None, *stages], [*stages, None], strict=True):
        command = (
            f"GROUP=$$ exec {sys.executable} -m dvc {'exp run' if stage == 'train' else 'repro'}"
        )
        done = subprocess.run(["sh", "-c", command], **options)
        assert done.returncode == (-signal.SIGKILL if following else 0), done.stdout + done.stderr
        assert following is None or (hooks / following).is_dir()
        outputs[stage] = done.stdout
    assert all("Resuming after" in outputs[stage] for stage in ("train", "finetune", "extract"))
    assert killed.metrics == undisturbed.metrics
    weights = (one.folder / "data/model/weights.safetensors" for one in (killed, undisturbed))
    assert len({path.read_bytes() for path in weights}) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu():
    subprocess.run([sys.executable, "-m", "benchmarks.gpu", "--runs", "0"], cwd=ROOT, check=True)
