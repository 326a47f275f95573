"""The faster route for matrix products, a second device, and running out of memory."""

import os
import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from torch import nn

from hvna import compute
from hvna.config import ComputeSettings
from hvna.data.demo.generate import DemoSettings, generate
from hvna.io import InputError, exit_on_error
from hvna.matmul import FastLinear, speed_up_products
from tests.helpers import ROOT
from tests.on_second_device import RUNS


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize(
    ("shape", "outputs"), [((5, 7, 48), 96), ((9, 48), 3), ((48,), 5), ((0, 48), 5)]
)
@pytest.mark.parametrize("bias", [True, False])
def test_onednn_gives_the_products_and_gradients_of_float64(shape, outputs, bias):
    torch.manual_seed(0)
    ours = FastLinear(48, outputs, bias)
    exact, rows = (
        deepcopy(ours).double(),
        torch.randn(shape[::-1]).permute(*range(len(shape))[::-1]),
    )
    found = []
    for layer, given in ((ours, rows.clone()), (exact, rows.double())):
        product = layer(given.requires_grad_()).relu_()
        gradients = torch.autograd.grad(product.square().sum(), [given, *layer.parameters()])
        found.append([one.float() for one in (product, *gradients)])
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("is_faster", [True, False])
def test_only_large_layers_take_it_and_only_where_it_is_faster(monkeypatch, is_faster):
    monkeypatch.setattr("hvna.matmul.onednn_is_faster", lambda: is_faster)
    speed_up_products(network := nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 1)))
    assert [isinstance(layer, FastLinear) for layer in network] == [is_faster, False]


def test_running_out_of_memory_is_one_message():
    with pytest.raises(SystemExit, match=r"does not fit.*dtype=bfloat16"), exit_on_error():
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(SystemExit, match="does not fit"), exit_on_error():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 35.00 GiB")


@pytest.mark.slow
def test_every_model_method_and_mode_runs_on_a_second_device(tmp_path):
    generate(tmp_path / "demo", DemoSettings(seed=1, train_scenes=4, val_scenes=4, viewers=2))
    (tmp_path / "study").mkdir()
    done = subprocess.run(
        [sys.executable, "-m", "tests.second_device", tmp_path / "demo"],
        cwd=tmp_path / "study",
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-500:] + done.stderr[-3000:]
    assert done.stdout.count("\nRan ") == len(RUNS) + 5 + 2  # with families, and features
    assert "Caught a planted CPU tensor" in done.stdout


def test_bfloat16_is_refused_where_the_cpu_lacks_it(monkeypatch):
    monkeypatch.setattr(compute, "_options", ComputeSettings(bf16=True))
    monkeypatch.setattr(compute, "cpu_lacks_bfloat16", lambda: True)
    with pytest.raises(InputError, match=r"compute\.bf16=false"):
        compute.mixed_precision(torch.device("cpu"))
