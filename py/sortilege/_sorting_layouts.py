"""Which layouts a sort has to copy, and those copies. A row is *whole* if it has no gaps."""

from collections.abc import Iterator

import torch
from torch import Tensor

from sortilege import _kernels

SMALL_TENSOR = 2**17  # Up to this many elements, each further launch counts.

_MOST_VALUES_TO_READ_IN_PLACE = 2048
# More of each row's results are sooner transposed than written interleaved, unless the tensor is
# small.
_MOST_VALUES_TO_INTERLEAVE = 256
_MOST_KEPT_TO_INTERLEAVE = 1024


def has_whole_rows(x: Tensor, dim: int) -> bool:
    """And no gaps between them."""
    return x.movedim(dim, -1).is_contiguous()


def copy(source: Tensor, target: Tensor) -> Tensor:
    return target if _kernels.copy_if_transposed(source, target) else target.copy_(source)


def whole_rows(x: Tensor, dim: int) -> Tensor:
    """With `dim` last, and contiguous. It is `x` itself if that will do."""
    moved = x if dim == -1 else x.movedim(dim, -1)
    if moved.is_contiguous() or moved.dim() == 1 or moved.stride(-1) == 1:
        return moved.contiguous()
    return copy(moved, x.new_empty(moved.shape))


def values_can_avoid_copies(x: Tensor, dim: int, length: int, out: Tensor) -> bool:
    """Whether the rows are not whole, but short enough for a kernel that takes any layout."""
    if not (1 < length <= _MOST_VALUES_TO_READ_IN_PLACE and out.is_contiguous()):
        return False
    if out.stride(dim) > 1:
        return length <= _MOST_VALUES_TO_INTERLEAVE or x.numel() <= SMALL_TENSOR
    return not has_whole_rows(x, dim)


def are_few_enough_to_interleave(indices: Tensor, dim: int) -> bool:
    return indices.shape[dim] <= _MOST_KEPT_TO_INTERLEAVE or indices.numel() <= SMALL_TENSOR


def copies_would_exceed_torch(x: Tensor, dim: int, indices: Tensor) -> bool:
    """Whether we would hold most results twice, where torch.sort needs no copy of its own."""
    keeps_most = indices.shape[dim] > x.shape[dim] // 2
    torch_results = torch.empty_like(x, device="meta")
    return keeps_most and indices.stride(dim) > 1 and torch_results.stride(dim) == 1


def parts(x: Tensor, out: Tensor, dim: int, most_elements: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Views of the same rows of both."""
    if x.numel() <= most_elements:
        yield x, out
        return
    axis = max(set(range(x.dim())) - {dim % x.dim()}, key=x.size)
    for half, half_out in zip(x.chunk(2, axis), out.chunk(2, axis), strict=True):
        yield from parts(half, half_out, dim, most_elements)
