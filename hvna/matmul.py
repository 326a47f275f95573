"""Linear layers by the fastest route that this CPU has, with float32 results.

torch's default, MKL, uses half of the vector width of AMD's cores. oneDNN uses all of it. Its
public routes (`to_mkldnn`, or a 1x1 convolution) copy each operand and gain nothing on large
products, so this calls the operator that `torch.compile` uses.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_LEAST_WEIGHTS = 2**15  # a smaller layer spends its time elsewhere


@cache
def onednn_is_faster() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    )


def _times_transposed(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`. A `left` that is not contiguous is copied."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")
    return product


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
                of_weight = _times_transposed(slopes.T, rows.T)
            else:
                of_weight = _times_transposed(rows.T, slopes.T).T
        if ctx.needs_input_grad[2]:
            of_bias = slopes.sum(0)
        return of_rows, of_weight, of_bias


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        is_plain = input.is_cpu and input.dtype == self.weight.dtype == torch.float32
        is_managed = torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
        if not is_plain or is_managed or not input.numel():
            return super().forward(input)
        rows = input.reshape(-1, self.in_features).contiguous()
        product: Tensor = _OneDnnLinear.apply(rows, self.weight, self.bias)
        return product if input.ndim == 2 else product.view(*input.shape[:-1], -1)


def speed_up_products(network: nn.Module) -> None:
    """Send its large linear layers through oneDNN, where that is faster."""
    for layer in network.modules() if onednn_is_faster() else ():
        if type(layer) is nn.Linear and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.__class__ = FastLinear
