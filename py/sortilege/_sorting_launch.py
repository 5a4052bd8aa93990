"""Prepares launches of the sorting kernels, with any copies that a layout needs."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from sortilege import _allocation, _checks, _kernels
from sortilege import _sorting_layouts as layouts
from sortilege._repeats import Launch

type Rows = tuple[int, int, bool]  # Their length, how many of each to keep, and whether in order.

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


def values_sorter(
    x: Tensor, dim: int, length: int, descending: bool, out: Tensor
) -> Callable[[Tensor, Tensor], Tensor]:
    """What sorts a tensor like `x` into one like `out`, which may overlap it, and returns that."""
    avoids_copies = layouts.values_can_avoid_copies(x, dim, length, out)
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
        rows, target = layouts.whole_rows(x, dim), out if dim == -1 else out.movedim(dim, -1)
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
            layouts.copy(result.movedim(-1, dim), out)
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
        for part, out in layouts.parts(x, indices, dim, max(x.numel() // shares, x.shape[dim])):
            _sort_whole_rows(part, None, out, dim, rows, descending, is_strided)
        return x.gather(dim, indices), indices

    def bind(model: Tensor) -> Launch:
        scratch = _scratch(x, plan.scratch_bytes)
        return plan.bind(model, values, indices, dim, descending, scratch, _allocation.allocator)

    if plan.takes_any_layout or (is_alike and not is_strided):
        return bind(x)
    if not layouts.has_whole_rows(indices, dim):
        _, _, is_ordered = rows
        are_few = layouts.are_few_enough_to_interleave(indices, dim)
        # Other results would number the rows differently from the input's copy.
        can_interleave = plan.can_interleave_results and indices.is_contiguous()
        must_save = layouts.copies_would_exceed_torch(x, dim, indices)
        if not (can_interleave and (are_few or (must_save and not is_ordered))):
            return sort_then_gather if must_save else sort_by_copies
    if layouts.has_whole_rows(x, dim) or (plan.can_skip_between_rows and x.stride(dim) == 1):
        return bind(x)
    sort = bind(x.new_empty(x.movedim(dim, -1).shape).movedim(-1, dim))
    return lambda x, *_: sort(layouts.whole_rows(x, dim))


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
    whole = layouts.whole_rows(x, dim)
    plan.run(whole, whole_values, results[-1], -1, descending, _scratch(x, plan.scratch_bytes))
    for out, result in zip(outs, results, strict=True):
        layouts.copy(result.movedim(-1, dim), out)
