"""Sorting's PyTorch operators. They choose the path, and have the gradients.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

from typing import Any

import torch
from torch import Tensor

from sortilege import _allocation, _library, _paths
from sortilege import _sorting_launch as launch
from sortilege._repeats import Launch
from sortilege._sorting_layouts import SMALL_TENSOR
from sortilege.portable import sorting as portable

MAX_LENGTH = 2**31 - 1
_SORT = "Tensor x, int dim=-1, bool descending=False"
_TOPK = "Tensor x, SymInt k, int dim=-1, bool largest=True, bool sorted=True"
_BOTH = "(Tensor, Tensor)"


def _checked_length(x: Tensor, dim: int) -> int:
    # Sizes are checked at run time, so that they put no bounds on a compiled program's shapes.
    shape = x.shape
    length = shape[dim] if shape else 1
    if length > MAX_LENGTH:
        raise ValueError(f"x must have at most {MAX_LENGTH} elements along dim, got {length}")
    return length


def _has_kernel(x: Tensor, length: int) -> bool:
    # Rows of one element only have to be copied, but for a few of them one launch beats two.
    is_worth_it = length > 1 or x.numel() <= SMALL_TENSOR
    return is_worth_it and _paths.has_kernel(x, _paths.SORTING_DTYPES) and x.numel() != 0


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
    if x.dim() == 0:
        return _new_sorted(x)
    shape = list(x.shape)
    shape[dim] = k
    values = x.new_empty(shape)
    return values, _new_indices(values)


def prepare_sort_values(x: Tensor, dim: int = -1, descending: bool = False) -> Launch:
    length = _checked_length(x, dim)
    if not _has_kernel(x, length):
        return lambda x, *_: portable.sort_values(x, dim, descending)
    out = _new_values(x)
    sort, new = launch.values_sorter(x, dim, length, descending, out), _allocation.allocator(out)
    return lambda x, *_: sort(x, new())


def prepare_sort_values_into(
    out: Tensor, x: Tensor, dim: int = -1, descending: bool = False
) -> Launch:
    length = _checked_length(x, dim)

    def sort_portably(out: Tensor, x: Tensor, *_: object) -> None:
        out.copy_(portable.sort_values(x, dim, descending))

    if not _has_kernel(x, length):
        return sort_portably
    sort = launch.values_sorter(x, dim, length, descending, out)
    return lambda out, x, *_: torch.autograd.graph.increment_version(sort(x, out))


def prepare_argsort(x: Tensor, dim: int = -1, descending: bool = False) -> Launch:
    length = _checked_length(x, dim)
    if not _has_kernel(x, length):
        return lambda x, *_: _portable_argsort(x, dim, length, descending)
    sort = launch.sorter(x, dim, (length, length, True), descending, None, _new_indices(x))
    return lambda x, *_: sort(x)[1]


def prepare_sort(x: Tensor, dim: int = -1, descending: bool = False) -> Launch:
    length = _checked_length(x, dim)
    if not _has_kernel(x, length):
        return lambda x, *_: _portable_sort(x, dim, length, descending)
    return launch.sorter(x, dim, (length, length, True), descending, *_new_sorted(x))


def prepare_topk(
    x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Launch:
    length = _checked_length(x, dim)
    if not 0 <= k <= length:
        raise ValueError(f"k must be from 0 to the size of dim, which is {length}, got {k}")
    if k == 0 and x.dim() != 0:
        new_values, new_indices = map(_allocation.allocator, _new_top(x, k, dim))
        return lambda *_: (new_values(), new_indices())
    if not _has_kernel(x, length):
        return lambda x, *_: _portable_topk(x, k, dim, length, largest)
    rows = length, max(k, 1), sorted  # As in PyTorch, a 0-d tensor keeps its value even at k = 0.
    return launch.sorter(x, dim, rows, largest, *_new_top(x, k, dim))


def _portable_argsort(x: Tensor, dim: int, length: int, descending: bool) -> Tensor:
    if length == 1:
        return _new_indices(x).zero_()
    return _laid_out_like(x, portable.stable_order(x, dim, descending))


def _portable_sort(x: Tensor, dim: int, length: int, descending: bool) -> tuple[Tensor, Tensor]:
    if length == 1:
        return x.clone(), _new_indices(x).zero_()
    values, indices = portable.sort(x, dim, descending)
    return _laid_out_like(x, values), _laid_out_like(x, indices)


def _portable_topk(
    x: Tensor, k: int, dim: int, length: int, largest: bool
) -> tuple[Tensor, Tensor]:
    if length == 1:
        values, indices = _new_top(x, k, dim)
        return values.copy_(x), indices.zero_()
    indices = portable.first_of_order(x, k, dim, largest).clone(
        memory_format=torch.contiguous_format
    )
    return portable.take(x, dim, indices), indices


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

sort = _library.register("sort", f"({_SORT}) -> {_BOTH}", prepare_sort, _new_sorted, _BY_INDICES)
argsort = _library.register("argsort", f"({_SORT}) -> Tensor", prepare_argsort, _new_indices)
topk = _library.register("topk", f"({_TOPK}) -> {_BOTH}", prepare_topk, _new_top, _BY_INDICES)
sort_values = _library.register(
    "sort_values",
    f"({_SORT}) -> Tensor",
    prepare_sort_values,
    _new_values,
    (_save_input, _values_backward),
)
sort_values_into = _library.register(
    "sort_values_into",
    f"(Tensor(a!) out, {_SORT}) -> ()",
    prepare_sort_values_into,
    fake=lambda *_: None,
)
