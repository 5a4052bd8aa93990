"""Linear layers in plain PyTorch."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
}


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """Rounds once, as the kernel does. The caller has applied autocast already."""
    # Before it rounds, addmm adds one tensor. F.linear does so only for some layouts.
    addends = [addend for addend in [bias, residual] if addend is not None]
    if len(addends) > 1 or dtype != x.dtype:
        wide = _wide(x.dtype)
        x, weight, addends = x.to(wide), weight.to(wide), [each.to(wide) for each in addends]

    # Autograd would forbid in-place changes to a result that is a view.
    result = x.new_empty(*x.shape[:-1], len(weight))
    left, right = _dense_matrix(x), _dense_matrix(weight).T
    with torch.autocast(x.device.type, enabled=False):
        if addends:
            # cuBLAS can fuse an addend that is a vector.
            first = _dense_matrix(addends[0]).squeeze(0)
            torch.addmm(first, left, right, out=_dense_matrix(result))
        else:
            torch.mm(left, right, out=_dense_matrix(result))
    for addend in addends[1:]:
        result += addend
    return result.to(dtype)


def gated_linear(x: Tensor, weight: Tensor, activation: str) -> Tensor:
    gate, up = linear(x, weight, None, None, _wide(x.dtype)).tensor_split(2, -1)
    return (ACTIVATIONS[activation](gate) * up).to(x.dtype).contiguous()


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _dense_matrix(tensor: Tensor) -> Tensor:
    """A view of a contiguous tensor. Others are copied, as strides change the order of a sum."""
    return tensor.contiguous().view(tensor.shape[:-1].numel(), tensor.shape[-1])
