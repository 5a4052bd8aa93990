"""Sorting in plain PyTorch."""

import torch
from torch import Tensor

# In a row with fewer than this for each one that is kept, to select first would not pay.
_LEAST_FOR_EACH_KEPT = 16
_LEAST_SPARE = 12  # For 16-bit values, which have short runs of ties as a rule.


def _with_nans_alike(x: Tensor) -> Tensor:
    # On a GPU, PyTorch takes a NaN that has its sign bit set for the least value.
    are_alike = x.is_cpu or not x.is_floating_point()
    return x if are_alike else torch.where(x.isnan(), torch.nan, x)


def stable_order(x: Tensor, dim: int, descending: bool) -> Tensor:
    return _with_nans_alike(x).argsort(dim=dim, descending=descending, stable=True)


def sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    if x.is_cpu:
        values, indices = x.sort(dim=dim, descending=descending, stable=True)
        return values, indices
    indices = stable_order(x, dim, descending)
    return take(x, dim, indices), indices


def first_of_order(x: Tensor, k: int, dim: int, descending: bool) -> Tensor:
    """The first `k` of `stable_order`, where `k` is not 0."""
    length = x.shape[dim]
    if length < _LEAST_FOR_EACH_KEPT * k or x.dtype == torch.bool:
        return stable_order(x, dim, descending).narrow(dim, 0, k)

    rows = x.movedim(dim, -1)
    chosen = _choose(rows, k, descending)
    order = stable_order(rows.gather(-1, chosen), -1, descending)
    return chosen.gather(-1, order[..., :k]).movedim(-1, dim)


def _choose(rows: Tensor, k: int, descending: bool) -> Tensor:
    """Places that include the first `k`, with those of equal values in order."""
    # torch.topk may take any of the elements that tie with the last. On the CPU, it costs no wait
    # to find out whether a few spare ones hold them all.
    if rows.is_cpu:
        spare = 1 if rows.itemsize > 2 else k // 8 + _LEAST_SPARE
        values, indices = rows.topk(k + spare, largest=descending)
        if not _ties(values[..., k - 1], values[..., -1]).any():
            return indices.sort().values
    rows = _with_nans_alike(rows)
    last = rows.topk(k, largest=descending).values[..., -1:]
    is_tied = _ties(rows, last)
    is_ahead = ~is_tied & (((rows > last) | rows.isnan()) == descending)
    length = rows.shape[-1]
    earliness = torch.arange(length, 0, -1, device=rows.device)
    return torch.where(is_ahead, earliness + length, earliness * is_tied).topk(k).indices


def _ties(first: Tensor, second: Tensor) -> Tensor:
    return (first == second) | (first.isnan() & second.isnan())


def take(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    # On the CPU, gathering 16-bit floats changes the bits of their NaNs.
    bits = x.view(torch.int16) if x.itemsize == 2 else x
    return bits.gather(dim, indices).view(x.dtype)


def sort_values(x: Tensor, dim: int, descending: bool) -> Tensor:
    if x.dim() == 0 or x.shape[dim] == 1:
        return x.clone(memory_format=torch.contiguous_format)
    return sort(x, dim, descending)[0].contiguous()
