"""CUB's radix sort of one row, with its output and its scratch made beforehand."""

from collections.abc import Callable

import torch
from torch import Tensor

from tools.bench import _baselines


def sorter(row: Tensor, *, with_indices: bool) -> Callable[[Tensor], Tensor]:
    """The int32 indices are there already, which is the least that CUB could be asked."""
    out = torch.empty_like(row)
    indices = None
    if with_indices:
        indices = torch.arange(len(row), dtype=torch.int32, device="cuda").repeat(2, 1)
    scratch = row.new_empty(_baselines.cub_sort(row, out, None, indices), dtype=torch.uint8)

    def sort(x: Tensor) -> Tensor:
        _baselines.cub_sort(x, out, scratch, indices)
        return out

    return sort
