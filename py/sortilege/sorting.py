"""Sorting."""

import torch
from torch import Tensor

from sortilege import _checks, _sorting_ops
from sortilege._repeats import checked_once

_DTYPES = (
    *(torch.float32, torch.float16, torch.bfloat16, torch.float64),
    *(torch.int32, torch.int64, torch.int16, torch.int8, torch.uint8, torch.bool),
)


def sort(
    x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = True
) -> torch.return_types.sort:
    """Sorts as `torch.sort(x, stable=True)` does on the CPU.

    Equal values keep their order. A NaN of either sign is the largest value, the two zeros are
    equal, and every value keeps its bits.

    Args:
        x: Real numbers or bools, at most 2^31 - 1 along `dim`. Hopper has kernels for float32,
            float16, bfloat16 and int32.
        dim: The dimension to sort along.
        descending: Whether the largest value comes first.
        stable: Changes nothing, since the sort is always stable.

    Returns:
        The `values` and their int64 `indices`, both laid out like `x`.
    """
    return torch.return_types.sort(_sort(x, dim, descending, stable))


def argsort(
    x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = True
) -> Tensor:
    """Returns the indices of `sort`, which takes the same arguments."""
    indices: Tensor = _argsort(x, dim, descending, stable)
    return indices


def topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> torch.return_types.topk:
    """Returns the first `k` of `sort(x, dim, descending=largest)`.

    So of equal values the earliest are taken, which `torch.topk` does not promise.

    Args:
        x: As for `sort`.
        k: From 0 to the size of `dim`.
        dim: The dimension to select along.
        largest: Whether to take the largest values, or else the least.
        sorted: If false, the same elements may come in another order.

    Returns:
        The `values` and their int64 `indices`, both contiguous.
    """
    return torch.return_types.topk(_topk(x, k, dim, largest, sorted))


def sort_values(
    x: Tensor, dim: int = -1, descending: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Returns the values of `sort`, without the cost of its indices.

    A NaN of either sign is the largest value, and every value keeps its bits. The order of the two
    zeros, and of the NaNs among themselves, is not specified, but is the same on every run.

    Args:
        x: As for `sort`.
        dim: The dimension to sort along.
        descending: Whether the largest value comes first.
        out: A tensor to write the result to. It may be `x`, and takes no gradient.

    Returns:
        A contiguous tensor of the shape and dtype of `x`, or else `out`.
    """
    if out is not None:
        _sort_values_into(out, x, dim, descending)
        return out
    result: Tensor = _sort_values(x, dim, descending)
    return result


def _check_flag(name: str, flag: object) -> None:
    if not isinstance(flag, bool):
        raise TypeError(f"{name} must be a bool, got {type(flag).__name__}")


def _check_sort(
    x: Tensor, dim: int, descending: bool, stable: bool | None = None
) -> tuple[Tensor, int, bool]:
    _check_flag("descending", descending)
    if stable is not None:
        _check_flag("stable", stable)
    return x, _check_input(x, dim), descending


def _check_sort_into(
    out: Tensor, x: Tensor, dim: int, descending: bool
) -> tuple[Tensor, Tensor, int, bool]:
    x, dim, descending = _check_sort(x, dim, descending)
    _checks.check_out(out, x.shape, x.dtype, x.device)
    if _checks.may_need_gradient(out, x):
        raise ValueError("out must be None when it or x needs a gradient, got a tensor")
    return out, x, dim, descending


def _check_topk(
    x: Tensor, k: int, dim: int, largest: bool, sorted: bool
) -> tuple[Tensor, int, int, bool, bool]:
    dim = _check_input(x, dim)
    _check_flag("largest", largest)
    _check_flag("sorted", sorted)
    return x, _checks.as_int64("k", k), dim, largest, sorted


def _check_input(x: Tensor, dim: int) -> int:
    """Returns `dim`, counted from the end."""
    _checks.check_tensor("x", x)
    if x.dtype not in _DTYPES:
        names = ", ".join(str(dtype).removeprefix("torch.") for dtype in _DTYPES)
        raise TypeError(f"x must be one of {names}, got {x.dtype}")
    dim, rank = _checks.as_integer("dim", dim), max(x.dim(), 1)
    if not -rank <= dim < rank:
        raise ValueError(f"dim must be from {-rank} to {rank - 1}, got {dim}")
    _checks.refuse_forward_mode("sorting has")
    return dim if dim < 0 else dim - rank


_sort = checked_once(_check_sort, _sorting_ops.prepare_sort, _sorting_ops.sort)
_argsort = checked_once(_check_sort, _sorting_ops.prepare_argsort, _sorting_ops.argsort)
_topk = checked_once(_check_topk, _sorting_ops.prepare_topk, _sorting_ops.topk)
_sort_values = checked_once(_check_sort, _sorting_ops.prepare_sort_values, _sorting_ops.sort_values)
_sort_values_into = checked_once(
    _check_sort_into, _sorting_ops.prepare_sort_values_into, _sorting_ops.sort_values_into
)
