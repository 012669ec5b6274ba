"""A pretended GPU. Its tensors hold real numbers on the CPU, and it refuses what CUDA would refuse.

Fake and `meta` tensors hold none, so they stop at the first `.item()`, long before a model has trained or scored.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}  # their indices may be on the CPU
PACKED = {"_pack_padded_sequence", "_pad_packed_sequence", "gru", "lstm"}  # their lengths must be
ACROSS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "grad"}


def is_there(tensor):
    """The mark is on the memory, so that views and parameters share it."""
    return getattr(tensor.untyped_storage(), "is_there", False)


def mark(value):
    for tensor in tensors(value):
        tensor.untyped_storage().is_there = True
    return value


def tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def is_gpu(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def moved(tensor, *arguments, **options):
    """`Tensor.to`."""
    given = [*arguments, *options.values()]
    dtype = next(
        (getattr(each, "dtype", each) for each in given if isinstance(each, torch.dtype | Tensor)), tensor.dtype
    )
    goals = [
        is_there(each) if isinstance(each, Tensor) else is_gpu(each)
        for each in given
        if isinstance(each, Tensor | str | torch.device)
    ]
    there = goals[0] if goals else is_there(tensor)
    result = tensor.to(dtype, copy=there != is_there(tensor))
    return mark(result) if there else result


class SecondDevice(TorchFunctionMode):
    used = 0  # operations that ran on it

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        given = tensors(arguments, options)
        there = any(map(is_there, given))
        if name in ("to", "cpu"):
            return moved(*arguments, *["cpu"] * (name == "cpu"), **options)
        if name == "pin_memory":
            return arguments[0]
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cpu"):
            return GPU if function.__self__.__name__ == "device" else False
        if name in ("numpy", "__array__") and there:
            raise TypeError("can't convert a tensor on the GPU to numpy")
        data = [tensor for tensor in given if tensor.dim()]  # a single number may come from the CPU
        if name in INDEXING:
            data = [tensor for tensor in data if is_there(tensor) or tensor.is_floating_point() or tensor is given[0]]
        if name in PACKED:
            data = [tensor for tensor in data if tensor.is_floating_point()]
        if there and name not in ACROSS and not all(map(is_there, data)):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        if options.get("device") is not None:
            there = is_gpu(options["device"])
            options = options | {"device": "cpu"} if there else options
        result = function(*arguments, **options)
        self.used += there
        if there and name not in ("copy_", "__set__"):
            mark(result[0] if name in PACKED and "pack" in name else result)
        return result
