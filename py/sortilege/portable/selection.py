"""Finds the first few of a stable sort in plain PyTorch, with no host synchronisation."""

import math

import torch
from torch import Tensor

# From this many elements for each one that is kept, it pays to look at groups of them first.
_LEAST_TO_GROUP = 256
_MOST_IN_GROUP = 128


def with_nans_alike(x: Tensor) -> Tensor:
    # On a GPU, PyTorch takes a NaN that has its sign bit set for the least value.
    are_alike = x.is_cpu or not x.is_floating_point()
    return x if are_alike else torch.where(x.isnan(), torch.nan, x)


def choose(rows: Tensor, k: int, largest: bool) -> Tensor:
    """The rising places of each row's first `k`, where 0 < k < its length."""
    if rows.shape[-1] < _LEAST_TO_GROUP * k:
        return _choose_by_topk(with_nans_alike(rows), k, largest)
    places = _candidates(rows, k, largest)
    return places.gather(-1, choose(rows.gather(-1, places), k, largest))


def _candidates(rows: Tensor, k: int, largest: bool) -> Tensor:
    """The places of the `k` groups whose leaders come first, and of the ragged end.

    Any other element comes after those `k` leaders.
    """
    *batch, length = rows.shape
    size = min(2 ** round(math.log2(length / k) / 2), _MOST_IN_GROUP)
    whole = length - length % size
    groups = torch.unflatten(rows[..., :whole], -1, (whole // size, size))
    starts = size * choose(groups.amax(-1) if largest else _least(groups), k, largest)
    members = starts[..., None] + torch.arange(size, device=rows.device)
    end = torch.arange(whole, length, device=rows.device)
    return torch.cat([members.flatten(-2), end.expand(*batch, -1)], -1)


def _least(groups: Tensor) -> Tensor:
    """NaN only for a group that has nothing else."""
    least = groups.amin(-1)
    if not groups.is_floating_point() or _surely_none(least.isnan()):
        return least
    is_nan = groups.isnan()
    return groups.masked_fill(is_nan, torch.inf).amin(-1).masked_fill(is_nan.all(-1), torch.nan)


def _choose_by_topk(rows: Tensor, k: int, largest: bool) -> Tensor:
    values, places = rows.topk(k + 1, largest=largest)
    last, places = values[..., k - 1 : k], places[..., :k]
    if not _surely_none(_ties(values[..., k:], last)):
        # torch.topk may take any of the elements that tie with the last.
        is_tied = _ties(values[..., :k], last)
        ties_so_far = _ties(rows, last).cumsum(-1, dtype=torch.int32).contiguous()
        ranks = is_tied.cumsum(-1, dtype=torch.int32).contiguous()
        places = torch.searchsorted(ties_so_far, ranks).where(is_tied, places)
    return places.sort().values


def _ties(values: Tensor, last: Tensor) -> Tensor:
    are_equal = values == last
    return are_equal if _surely_none(last.isnan()) else are_equal | values.isnan() & last.isnan()


def _surely_none(flags: Tensor) -> bool:
    """Only on the CPU does it cost no wait to find out."""
    return flags.is_cpu and not flags.any()
