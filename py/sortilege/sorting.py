"""Sorting."""

import torch
from torch import Tensor

from sortilege import _checks, _sorting_ops

_DTYPES = (
    *(torch.float32, torch.float16, torch.bfloat16, torch.float64),
    *(torch.int32, torch.int64, torch.int16, torch.int8, torch.uint8, torch.bool),
)


def sort_values(
    x: Tensor, dim: int = -1, descending: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Returns the values of `torch.sort`, without the cost of its indices.

    A NaN of either sign is the largest value, and every value keeps its bits. The order of the two
    zeros, and of the NaNs among themselves, is not specified, but is the same on every run.

    Args:
        x: Real numbers or bools, at most 2^31 - 1 along `dim`. Hopper has kernels for float32,
            float16, bfloat16 and int32.
        dim: The dimension to sort along.
        descending: Whether the largest value comes first.
        out: A tensor to write the result to. It may be `x`, and takes no gradient.

    Returns:
        A contiguous tensor of the shape and dtype of `x`, or else `out`.
    """
    dim = _check_arguments(x, dim, descending)
    if out is not None:
        _checks.check_out(out, x.shape, x.dtype, x.device)
        if _checks.may_need_gradient(out, x):
            raise ValueError("out must be None when it or x needs a gradient, got a tensor")
        _sorting_ops.sort_values_into(out, x, dim, descending)
        return out
    result: Tensor = _sorting_ops.sort_values(x, dim, descending)
    return result


def _check_arguments(x: Tensor, dim: int, descending: bool) -> int:
    """Returns `dim`, counted from the end."""
    _checks.check_tensor("x", x)
    if x.dtype not in _DTYPES:
        names = ", ".join(str(dtype).removeprefix("torch.") for dtype in _DTYPES)
        raise TypeError(f"x must be one of {names}, got {x.dtype}")
    if not isinstance(descending, bool):
        raise TypeError(f"descending must be a bool, got {type(descending).__name__}")
    dim, rank = _checks.as_integer("dim", dim), max(x.dim(), 1)
    if not -rank <= dim < rank:
        raise ValueError(f"dim must be from {-rank} to {rank - 1}, got {dim}")
    _checks.refuse_forward_mode("sorting has")
    return dim if dim < 0 else dim - rank
