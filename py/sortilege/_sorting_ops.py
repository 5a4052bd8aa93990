"""Sorting's PyTorch operators. They choose the path, and mend layouts for the kernels.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from sortilege import _checks, _kernels, _library, _paths
from sortilege.portable import sorting as portable

MAX_LENGTH = 2**31 - 1
_SORT = "Tensor x, int dim=-1, bool descending=False"


@functools.lru_cache(maxsize=1024)
def plan_for(length: int, element_bytes: int, device: torch.device) -> _kernels.SortPlan:
    multiprocessors = torch.cuda.get_device_properties(device).multi_processor_count
    return _kernels.SortPlan(length, element_bytes, multiprocessors)


def _checked_length(x: Tensor, dim: int) -> int:
    # This is checked at run time, so that it puts no bounds on a compiled program's shapes.
    length = x.shape[dim] if x.dim() else 1
    if length > MAX_LENGTH:
        raise ValueError(f"x must have at most {MAX_LENGTH} elements along dim, got {length}")
    return length


def _launch(out: Tensor, x: Tensor, dim: int, descending: bool, length: int) -> None:
    if dim != -1:
        out, x = out.movedim(dim, -1), x.movedim(dim, -1)
    rows = x.contiguous()
    if out.is_contiguous() and (
        out.data_ptr() == rows.data_ptr() or not _checks.may_overlap(out, rows)
    ):
        result = out
    else:
        result = torch.empty_like(rows) if rows is x else rows

    plan = plan_for(length, x.itemsize, x.device)
    words = plan.scratch_bytes // torch.int32.itemsize
    plan.run(rows, result, descending, x.new_empty(words, dtype=torch.int32) if words else None)
    if result is not out:
        out.copy_(result)


def _new_values(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def _sort_values(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    length = _checked_length(x, dim)
    if not _paths.has_kernel(x, _paths.SORTING_DTYPES) or x.numel() == 0:
        return portable.sort_values(x, dim, descending)
    out = _new_values(x)
    _launch(out, x, dim, descending, length)
    return out


def _sort_values_into(out: Tensor, x: Tensor, dim: int = -1, descending: bool = False) -> None:
    if not _paths.has_kernel(x, _paths.SORTING_DTYPES) or x.numel() == 0:
        out.copy_(_sort_values(x, dim, descending))
        return
    _launch(out, x, dim, descending, _checked_length(x, dim))
    torch.autograd.graph.increment_version(out)


def _save(ctx: Any, inputs: tuple[Tensor, int, bool], output: Tensor) -> None:
    x, ctx.dim, ctx.descending = inputs
    ctx.save_for_backward(x)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
    (x,) = ctx.saved_tensors
    order = portable.stable_order(x, ctx.dim, ctx.descending)
    return torch.zeros_like(gradient).scatter(ctx.dim, order, gradient), None, None


sort_values = _library.register(
    "sort_values", f"({_SORT}) -> Tensor", _sort_values, _new_values, gradient=(_save, _backward)
)
sort_values_into = _library.register(
    "sort_values_into", f"(Tensor(a!) out, {_SORT}) -> ()", _sort_values_into, fake=lambda *_: None
)
