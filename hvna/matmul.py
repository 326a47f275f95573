"""Linear layers by the fastest route that this CPU has, with float32 results.

torch's default, MKL, uses half of the vector width of AMD's cores. oneDNN uses all of it. Its
public routes (`to_mkldnn`, or a 1x1 convolution) copy each operand and gain nothing on large
products, so this calls the operator that `torch.compile` uses.
"""

from functools import cache
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.nn.functional import linear as default_linear

_LEAST_WEIGHTS = 2**15  # a smaller layer spends its time elsewhere


@cache
def onednn_is_faster() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    )


def _times_transposed(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`. `left` must be contiguous, or it is copied slowly."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return product


def _transposed(matrix: Tensor) -> Tensor:
    """A contiguous copy, which OpenCV makes ten times as fast as torch."""
    return torch.from_numpy(cv2.transpose(matrix.detach().numpy()))


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if weight.requires_grad else None, weight)
        return _times_transposed(rows, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), slopes = ctx.saved_tensors, slopes.contiguous()
        of_rows = of_weight = of_bias = None
        if ctx.needs_input_grad[0]:
            of_rows = _times_transposed(slopes, weight.T)
        if ctx.needs_input_grad[1]:
            # Whichever is narrower gets copied.
            if slopes.shape[1] <= rows.shape[1]:
                of_weight = _times_transposed(_transposed(slopes), rows.T)
            else:
                of_weight = _transposed(_times_transposed(_transposed(rows), slopes.T))
        if ctx.needs_input_grad[2]:
            of_bias = slopes.sum(0)
        return of_rows, of_weight, of_bias


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `F.linear`, which it is for all but float32 on the CPU."""
    is_plain = input.is_cpu and input.dtype == weight.dtype == torch.float32
    is_managed = torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    if not is_plain or is_managed or not input.numel():
        return default_linear(input, weight, bias)
    rows = input.reshape(-1, input.shape[-1]).contiguous()
    product: Tensor = _OneDnnLinear.apply(rows, weight, bias)
    return product if input.ndim == 2 else product.view(*input.shape[:-1], -1)


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def speed_up_products(network: nn.Module) -> None:
    """Send its large linear layers through oneDNN, where that is faster."""
    for layer in network.modules() if onednn_is_faster() else ():
        if type(layer) is nn.Linear and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.__class__ = FastLinear
