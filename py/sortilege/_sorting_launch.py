"""Launches the sorting kernels, and mends the layouts that they do not take."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sortilege import _allocation, _checks, _kernels
from sortilege._repeats import Launch

type Rows = tuple[int, int, bool]  # Their length, how many of each to keep, and whether in order.

_MOST_TO_READ_IN_PLACE = 2048
# Longer rows of values are sooner transposed than written interleaved, unless the tensor is so
# small that the two further launches count.
_MOST_TO_INTERLEAVE = 256
SMALL_TENSOR = 2**17
_MOST_KEPT_TO_INTERLEAVE = 1024  # The same, for the results of a topk of long rows.
# From here on, torch.sort takes scratch for only one row. So we copy only a share of them at once.
_LONG_ROW = 1_000_000  # As in RowsAtOnce of cuda/sort/stable/plan.cc.
_LONG_ROW_SHARES = 4


def _multiprocessors(device: torch.device) -> int:
    count: int = torch.cuda.get_device_properties(device).multi_processor_count
    return count


@functools.lru_cache(maxsize=1024)
def plan_for(
    length: int, element_bytes: int, device: torch.device, rows: int = 1
) -> _kernels.SortPlan:
    return _kernels.SortPlan(length, element_bytes, _multiprocessors(device), rows=rows)


@functools.lru_cache(maxsize=1024)
def _stable_plan_for(
    device: torch.device,
    dtype: torch.dtype,
    count: int,
    rows: Rows,
    has_indices: bool,
    is_strided: bool,
) -> _kernels.StableSortPlan:
    return _kernels.StableSortPlan(
        dtype, count // rows[0], *rows, has_indices, is_strided, _multiprocessors(device)
    )


def _scratch(x: Tensor, nbytes: int) -> Tensor | None:
    words = nbytes // torch.int32.itemsize
    return x.new_empty(words, dtype=torch.int32) if words else None


def _allocator(model: Tensor | None) -> Callable[[], Tensor | None]:
    return (lambda: None) if model is None else _allocation.allocator(model)


def _has_whole_rows(x: Tensor, dim: int) -> bool:
    return x.movedim(dim, -1).is_contiguous()


def _copy(source: Tensor, target: Tensor) -> Tensor:
    return target if _kernels.copy_if_transposed(source, target) else target.copy_(source)


def _whole_rows(x: Tensor, dim: int) -> Tensor:
    """With `dim` last, and contiguous. It is `x` itself if that will do."""
    moved = x if dim == -1 else x.movedim(dim, -1)
    if moved.is_contiguous() or moved.dim() == 1 or moved.stride(-1) == 1:
        return moved.contiguous()
    return _copy(moved, x.new_empty(moved.shape))


def _can_avoid_copies(x: Tensor, dim: int, length: int, out: Tensor) -> bool:
    """Whether the rows are not whole, but short enough for a kernel that takes any layout."""
    if not (1 < length <= _MOST_TO_READ_IN_PLACE and out.is_contiguous()):
        return False
    if out.stride(dim) > 1:
        return length <= _MOST_TO_INTERLEAVE or x.numel() <= SMALL_TENSOR
    return not _has_whole_rows(x, dim)


def values_sorter(
    x: Tensor, dim: int, length: int, descending: bool, out: Tensor
) -> Callable[[Tensor, Tensor], Tensor]:
    """What sorts a tensor like `x` into one like `out`, which may overlap it, and returns that."""
    avoids_copies = _can_avoid_copies(x, dim, length, out)
    is_strided = avoids_copies and max(x.stride(dim), out.stride(dim)) > 1
    stable_plan = _stable_plan_for(
        x.device, x.dtype, x.numel(), (length, length, True), False, is_strided
    )

    def sort_rows_where_they_lie(x: Tensor, out: Tensor) -> Tensor:
        if _kernels.may_overlap(out, (x,)) and not _checks.is_same_view(out, x):
            x = x.clone()
        stable_plan.run(x, out, None, dim, descending, None)
        return out

    if avoids_copies:
        return sort_rows_where_they_lie

    count = x.numel() // length
    plan = plan_for(length, x.itemsize, x.device, count) if stable_plan.suits_value_sort else None
    new_scratch = _allocator(_scratch(x, (plan or stable_plan).scratch_bytes))

    def sort_whole_rows(x: Tensor, out: Tensor) -> Tensor:
        rows, target = _whole_rows(x, dim), out if dim == -1 else out.movedim(dim, -1)
        if target.is_contiguous() and (
            not _kernels.may_overlap(target, (rows,)) or target.data_ptr() == rows.data_ptr()
        ):
            result = target
        else:
            result = torch.empty_like(rows) if rows.data_ptr() == x.data_ptr() else rows

        if plan:
            plan.run(rows, result, descending, new_scratch())
        else:
            stable_plan.run(rows, result, None, -1, descending, new_scratch())
        if result is not target:
            _copy(result.movedim(-1, dim), out)
        return out

    return sort_whole_rows


def sorter(
    x: Tensor, dim: int, rows: Rows, descending: bool, values: Tensor | None, indices: Tensor
) -> Launch:
    """What sorts a tensor like `x` into new ones like `values` and `indices`, and returns both.

    Those are not empty, and have the same strides. They are contiguous, or come of `empty_like(x)`.
    """
    is_strided = x.dim() != 0 and (indices.stride(dim) > 1 or x.stride(dim) > 1)
    plan = _stable_plan_for(x.device, x.dtype, x.numel(), rows, True, is_strided)
    new_values, new_indices = _allocator(values), _allocation.allocator(indices)
    is_alike = x.is_contiguous() if indices.is_contiguous() else x.stride() == indices.stride()

    def sort_by_copies(x: Tensor, *_: object) -> tuple[Tensor | None, Tensor]:
        values, indices = new_values(), new_indices()
        _sort_whole_rows(x, values, indices, dim, rows, descending, is_strided)
        return values, indices

    def sort_then_gather(x: Tensor, *_: object) -> tuple[Tensor, Tensor]:
        indices = new_indices()
        shares = _LONG_ROW_SHARES if x.shape[dim] >= _LONG_ROW else 1
        for part, out in _parts(x, indices, dim, max(x.numel() // shares, x.shape[dim])):
            _sort_whole_rows(part, None, out, dim, rows, descending, is_strided)
        return x.gather(dim, indices), indices

    def bind(model: Tensor) -> Launch:
        scratch = _scratch(x, plan.scratch_bytes)
        return plan.bind(model, values, indices, dim, descending, scratch, _allocation.allocator)

    if plan.takes_any_layout or (is_alike and not is_strided):
        return bind(x)
    if not _has_whole_rows(indices, dim):
        _, kept, is_ordered = rows
        are_few = kept <= _MOST_KEPT_TO_INTERLEAVE or indices.numel() <= SMALL_TENSOR
        can_interleave = plan.can_interleave_results and indices.is_contiguous()
        must_save = _copies_would_exceed_torch(x, dim, indices)
        if not (can_interleave and (are_few or (must_save and not is_ordered))):
            return sort_then_gather if must_save else sort_by_copies
    if _has_whole_rows(x, dim) or (plan.can_skip_between_rows and x.stride(dim) == 1):
        return bind(x)
    sort = bind(x.new_empty(x.movedim(dim, -1).shape).movedim(-1, dim))
    return lambda x, *_: sort(_whole_rows(x, dim))


def _copies_would_exceed_torch(x: Tensor, dim: int, indices: Tensor) -> bool:
    """Whether we would hold most results twice, where torch.sort needs no copy of its own."""
    keeps_most = indices.shape[dim] > x.shape[dim] // 2
    torch_results = torch.empty_like(x, device="meta")
    return keeps_most and indices.stride(dim) > 1 and torch_results.stride(dim) == 1


def _parts(x: Tensor, out: Tensor, dim: int, most_elements: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Views of the same rows of both."""
    if x.numel() <= most_elements:
        yield x, out
        return
    axis = max(set(range(x.dim())) - {dim % x.dim()}, key=x.size)
    for half, half_out in zip(x.chunk(2, axis), out.chunk(2, axis), strict=True):
        yield from _parts(half, half_out, dim, most_elements)


def _sort_whole_rows(
    x: Tensor,
    values: Tensor | None,
    indices: Tensor,
    dim: int,
    rows: Rows,
    descending: bool,
    is_strided: bool,
) -> None:
    plan = _stable_plan_for(x.device, x.dtype, x.numel(), rows, True, is_strided)
    outs = [indices] if values is None else [values, indices]
    results = [out.new_empty(out.movedim(dim, -1).shape) for out in outs]
    whole_values = None if values is None else results[0]
    whole = _whole_rows(x, dim)
    plan.run(whole, whole_values, results[-1], -1, descending, _scratch(x, plan.scratch_bytes))
    for out, result in zip(outs, results, strict=True):
        _copy(result.movedim(-1, dim), out)
