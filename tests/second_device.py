"""A second device on a CPU build of torch. Like a GPU, it refuses operands that are on the CPU.

`python -m tests.second_device DEMO` runs every model, method and mode on it, in the current folder.
"""

import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("second")
torch.second.get_amp_supported_dtype = lambda: [torch.bfloat16]
DEVICE, CPU, aten = torch.device("second", 0), torch.device("cpu"), torch.ops.aten
COPIES = {aten.copy_, aten._to_copy, aten._copy_from}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Remote(torch.Tensor):
    operations = 0

    @staticmethod
    def __new__(cls, local):
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, local.shape, dtype=local.dtype, device=DEVICE, **layout
        )
        tensor.local = local
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.local.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        Remote.operations += 1
        kwargs, family, given = dict(kwargs or {}), operator.overloadpacket, {}

        def unwrap(value):
            if isinstance(value, Remote):
                given[id(value.local)] = value
                return value.local
            if isinstance(value, torch.Tensor):
                given[id(value)] = value
                is_index = family in INDEXING and any(value is one for one in args[1])
                if value.ndim and family not in COPIES and not is_index:
                    raise RuntimeError(f"{operator} got tensors on two devices")
            return CPU if isinstance(value, torch.device) else value

        def wrap(value):
            if not isinstance(value, torch.Tensor):
                return value
            if id(value) in given and operator._schema.is_mutable:
                return given[id(value)]
            return value if kwargs.get("device") == CPU else Remote(value)

        return tree_map(wrap, operator(*tree_map(unwrap, args), **tree_map(unwrap, kwargs)))


def made_on_the_cpu(operator):
    return lambda *args, **kwargs: Remote(operator(*args, **kwargs | {"device": CPU}))


def copy(source, target, non_blocking=False):
    getattr(target, "local", target).copy_(getattr(source, "local", source))
    return target


kernels = torch.library.Library("aten", "IMPL")
for name in ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"):
    family, _, overload = name.partition(".")
    kernels.impl(
        name, made_on_the_cpu(getattr(getattr(aten, family), overload or "default")), "PrivateUse1"
    )
kernels.impl("_copy_from", copy, "PrivateUse1")
kernels.impl("_local_scalar_dense", lambda tensor: tensor.local.item(), "PrivateUse1")


def lstm_cell(of_input, of_hidden, cell, input_bias=None, hidden_bias=None):
    """torch takes any device but the CPU to have a fused one."""
    gates = of_input + of_hidden + input_bias + hidden_bias
    keep_new, keep_old, new, show = gates.chunk(4, 1)
    cell = keep_old.sigmoid() * cell + keep_new.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell, gates


kernels.impl("_thnn_fused_lstm_cell", lstm_cell, "AutogradPrivateUse1")


def main(demo):
    import hvna.compute

    hvna.compute.pick_device = lambda: DEVICE  # before any module takes it by name
    from tests.on_second_device import run_everything

    run_everything(demo, lambda: Remote.operations)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
