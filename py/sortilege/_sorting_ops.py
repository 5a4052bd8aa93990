"""Sorting's PyTorch operators. They choose the path, and have the gradients.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

from typing import Any

import torch
from torch import Tensor

from sortilege import _library, _paths
from sortilege import _sorting_launch as launch
from sortilege.portable import sorting as portable

MAX_LENGTH = 2**31 - 1
_SORT = "Tensor x, int dim=-1, bool descending=False"
_TOPK = "Tensor x, SymInt k, int dim=-1, bool largest=True, bool sorted=True"
_BOTH = "(Tensor, Tensor)"


def _has_kernel(x: Tensor, dim: int) -> bool:
    # Sizes are checked at run time, so that they put no bounds on a compiled program's shapes.
    if (length := launch.length_of(x, dim)) > MAX_LENGTH:
        raise ValueError(f"x must have at most {MAX_LENGTH} elements along dim, got {length}")
    return _paths.has_kernel(x, _paths.SORTING_DTYPES) and x.numel() != 0


def _laid_out_like(x: Tensor, result: Tensor) -> Tensor:
    if result.stride() == x.stride():
        return result
    return torch.empty_like(x, dtype=result.dtype).copy_(result)


def _new_values(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def _new_indices(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    return torch.empty_like(x, dtype=torch.int64)


def _new_sorted(x: Tensor, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), _new_indices(x)


def _new_top(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    shape = list(x.shape)
    if shape:
        shape[dim] = k
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


def _sort_values(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    if not _has_kernel(x, dim):
        return portable.take(x, dim, portable.stable_order(x, dim, descending)).contiguous()
    out = _new_values(x)
    launch.sort_values(x, dim, descending, out)
    return out


def _sort_values_into(out: Tensor, x: Tensor, dim: int = -1, descending: bool = False) -> None:
    if not _has_kernel(x, dim):
        out.copy_(_sort_values(x, dim, descending))
        return
    launch.sort_values(x, dim, descending, out)
    torch.autograd.graph.increment_version(out)


def _argsort(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    if not _has_kernel(x, dim):
        return _laid_out_like(x, portable.stable_order(x, dim, descending))
    indices = _new_indices(x)
    launch.sort(x, dim, descending, None, indices, True)
    return indices


def _sort(x: Tensor, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    if not _has_kernel(x, dim):
        indices = _argsort(x, dim, descending)
        return _laid_out_like(x, portable.take(x, dim, indices)), indices
    values, indices = _new_sorted(x)
    launch.sort(x, dim, descending, values, indices, True)
    return values, indices


def _topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    length = launch.length_of(x, dim)
    if not 0 <= k <= length:
        raise ValueError(f"k must be from 0 to the size of dim, which is {length}, got {k}")
    if x.dim() == 0:
        return _sort(x)
    if not _has_kernel(x, dim):
        indices = portable.first_of_order(x, k, dim, largest)
        indices = indices.clone(memory_format=torch.contiguous_format)
        return portable.take(x, dim, indices), indices
    values, indices = _new_top(x, k, dim)
    if k != 0:
        launch.sort(x, dim, largest, values, indices, sorted)
    return values, indices


def _save_input(ctx: Any, inputs: tuple[Tensor, int, bool], output: Tensor) -> None:
    x, ctx.dim, ctx.descending = inputs
    ctx.save_for_backward(x)


def _values_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
    indices = argsort(*ctx.saved_tensors, ctx.dim, ctx.descending)
    return torch.zeros_like(gradient).scatter(ctx.dim, indices, gradient), None, None


def _save_indices(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    is_topk = len(inputs) > 3
    ctx.shape, ctx.dim, ctx.others = inputs[0].shape, inputs[2 if is_topk else 1], len(inputs) - 1
    ctx.save_for_backward(output[1])


def _backward(ctx: Any, gradient: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
    (indices,) = ctx.saved_tensors
    return gradient.new_zeros(ctx.shape).scatter(ctx.dim, indices, gradient), *[None] * ctx.others


_BY_INDICES = (_save_indices, _backward)

sort = _library.register("sort", f"({_SORT}) -> {_BOTH}", _sort, _new_sorted, _BY_INDICES)
argsort = _library.register("argsort", f"({_SORT}) -> Tensor", _argsort, _new_indices)
topk = _library.register("topk", f"({_TOPK}) -> {_BOTH}", _topk, _new_top, _BY_INDICES)
sort_values = _library.register(
    "sort_values",
    f"({_SORT}) -> Tensor",
    _sort_values,
    _new_values,
    (_save_input, _values_backward),
)
sort_values_into = _library.register(
    "sort_values_into", f"(Tensor(a!) out, {_SORT}) -> ()", _sort_values_into, fake=lambda *_: None
)
