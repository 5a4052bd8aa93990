"""Launches the sorting kernels, and mends the layouts that they do not take."""

import functools

import torch
from torch import Tensor

from sortilege import _checks, _kernels


def _multiprocessors(device: torch.device) -> int:
    count: int = torch.cuda.get_device_properties(device).multi_processor_count
    return count


@functools.lru_cache(maxsize=1024)
def plan_for(length: int, element_bytes: int, device: torch.device) -> _kernels.SortPlan:
    return _kernels.SortPlan(length, element_bytes, _multiprocessors(device))


@functools.lru_cache(maxsize=1024)
def _stable_plan_for(
    device: torch.device, dtype: torch.dtype, sizes: tuple[int, int, int], wants: tuple[bool, bool]
) -> _kernels.StableSortPlan:
    return _kernels.StableSortPlan(dtype, *sizes, *wants, _multiprocessors(device))


def _scratch(x: Tensor, nbytes: int) -> Tensor | None:
    return x.new_empty(nbytes // torch.int32.itemsize, dtype=torch.int32) if nbytes else None


def length_of(x: Tensor, dim: int) -> int:
    return x.shape[dim] if x.dim() else 1


def _stride_of(x: Tensor, dim: int) -> int:
    return x.stride(dim) if length_of(x, dim) > 1 else 1


def sort_values(x: Tensor, dim: int, descending: bool, out: Tensor) -> None:
    """`x` is not empty, and `out` may overlap it."""
    length = length_of(x, dim)
    sizes = (x.numel() // length, length, length)
    stable_plan = _stable_plan_for(x.device, x.dtype, sizes, (True, False))
    stride = 1
    if dim != -1:
        if stable_plan.takes_any_layout and x.is_contiguous() and out.is_contiguous():
            stride = _stride_of(x, dim)
        else:
            out, x = out.movedim(dim, -1), x.movedim(dim, -1)

    rows = x.contiguous()
    if out.is_contiguous() and (
        out.data_ptr() == rows.data_ptr() or not _checks.may_overlap(out, rows)
    ):
        result = out
    else:
        result = torch.empty_like(rows) if rows is x else rows

    if stride == 1 and stable_plan.suits_value_sort:
        plan = plan_for(length, x.itemsize, x.device)
        plan.run(rows, result, descending, _scratch(x, plan.scratch_bytes))
    else:
        scratch = _scratch(x, stable_plan.scratch_bytes)
        stable_plan.run(rows, result, None, stride, descending, scratch)
    if result is not out:
        out.copy_(result)


def sort(
    x: Tensor, dim: int, descending: bool, values: Tensor | None, indices: Tensor, is_sorted: bool
) -> None:
    """Fills new outputs that are not empty, and have the same strides and no gaps.

    They are contiguous if they are shorter than `x`.
    """
    length, kept = length_of(x, dim), length_of(indices, dim)
    sizes = (x.numel() // length, length, kept)
    plan = _stable_plan_for(x.device, x.dtype, sizes, (is_sorted, True))

    def run(x: Tensor, values: Tensor | None, indices: Tensor, stride: int) -> None:
        plan.run(x, values, indices, stride, descending, _scratch(x, plan.scratch_bytes))

    stride = _stride_of(x, dim)
    is_alike = x.is_contiguous() if indices.is_contiguous() else x.stride() == indices.stride()
    if is_alike and (stride == 1 or plan.takes_any_layout):
        run(x, values, indices, stride)
    elif plan.takes_any_layout and kept == length and not x.movedim(dim, -1).is_contiguous():
        # In place, so as to take no more memory than PyTorch does.
        copy = torch.empty_like(indices, dtype=x.dtype) if values is None else values
        run(copy.copy_(x), values, indices, _stride_of(copy, dim))
    else:
        targets = [out.movedim(dim, -1) for out in (values, indices) if out is not None]
        results = [out if out.is_contiguous() else out.new_empty(out.shape) for out in targets]
        run(x.movedim(dim, -1).contiguous(), None if values is None else results[0], results[-1], 1)
        for target, result in zip(targets, results, strict=True):
            if result is not target:
                target.copy_(result)
