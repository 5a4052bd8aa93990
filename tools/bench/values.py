"""Rows of values to sort, for benchmarks and tests.

A maker takes a length and returns float32 or int32 values on PyTorch's default device.
"""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from sortilege import _kernels, _sorting_launch

type Maker = Callable[[int], Tensor]
DTYPES = ["32-bit", "float16", "bfloat16"]
LEADERBOARD_SEEDS = {10**5: 54352, 5 * 10**5: 93246, 10**6: 6256, 10**7: 8841, 10**8: 6252}


def _leaderboard(length: int) -> Tensor:
    """GPU MODE's input: a square matrix, whose row i is drawn from N(seed + i, 1)."""
    seed = LEADERBOARD_SEEDS[min(LEADERBOARD_SEEDS, key=lambda size: abs(math.log(size / length)))]
    rows = math.isqrt(length)
    means = seed + torch.arange(rows)[:, None]
    return (torch.randn(rows, math.ceil(length / rows)) + means).flatten()[:length]


def _integers(high: int, length: int, low: int = 0) -> Tensor:
    return torch.randint(low, high, (length,), dtype=torch.int32)


def _random_integers(length: int) -> Tensor:
    return _integers(2**31, length, low=-(2**31))


def _mix(usual: Tensor, share: float, others: Tensor | float) -> Tensor:
    return torch.where(torch.rand(len(usual)) < share, others, usual)


def _draw_from(values: Tensor, length: int) -> Tensor:
    return values[_integers(len(values), length)]


def _with_outliers(cluster: Tensor) -> Tensor:
    return _mix(cluster, 0.001, 1e6 * torch.randn(len(cluster)))


def _clusters(length: int, size: int, width: int) -> Tensor:
    centres = _integers(2**30, length // size + 1, low=-(2**30))
    return _draw_from(centres, length) + _integers(width, length)


def _nested(length: int) -> Tensor:
    """Each four bits are mostly zero, so the values cluster at every scale."""
    values = torch.zeros(length, dtype=torch.int32)
    for _ in range(8):
        values = values * 16 + _integers(16, length) * (torch.rand(length) < 0.25)
    return values


def _sparse_bits(length: int, masks: int) -> Tensor:
    """CUB's own way to lower the entropy of keys."""
    return functools.reduce(torch.bitwise_and, (_random_integers(length) for _ in range(masks)))


def _zipf(high: int, length: int) -> Tensor:
    return (high ** torch.rand(length)).int()


def _specials(length: int) -> Tensor:
    specials = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0])
    return _mix(torch.randn(length), 0.3, _draw_from(specials, length))


LEADERBOARD: dict[str, Maker] = {"leaderboard": _leaderboard}
SMOOTH: dict[str, Maker] = {
    "normal": torch.randn,
    "uniform": torch.rand,
    "bits": lambda n: _random_integers(n).view(torch.float32),
    "sorted": lambda n: torch.randn(n).sort().values,
}
REPETITIVE: dict[str, Maker] = {
    "bf16_rounded": lambda n: torch.randn(n).bfloat16().float(),
    "half_zeros": lambda n: _mix(torch.randn(n), 0.5, 0.0),
    "16_values": lambda n: _draw_from(torch.randn(16), n),
    "cluster": lambda n: _with_outliers(1000 + torch.randn(n)),
    "tight_cluster": lambda n: _with_outliers(1 + 1e-5 * torch.randn(n)),
}
OTHERS: dict[str, Maker] = {
    "all_equal": lambda n: torch.full((n,), 0.3),
    "two_values": lambda n: _integers(2, n).float(),
    "nearly_all_ones": lambda n: _mix(torch.randn(n), 0.99, 1.0),
    "clipped": lambda n: torch.randn(n).clamp(-0.7, 1.3),
    "two_decimals": lambda n: (30 * torch.randn(n)).round(decimals=2),
    "uniform_0.77": lambda n: 0.77 * torch.rand(n),
    "uniform_signed": lambda n: 1.54 * torch.rand(n) - 0.77,
    "lognormal": lambda n: (4 * torch.randn(n)).exp(),
    "cauchy": lambda n: torch.empty(n).cauchy_(),
    "sigmoid": lambda n: (8 * torch.randn(n)).sigmoid(),
    "specials": _specials,
    "reversed": lambda n: torch.arange(n, 0, -1).float(),
    "periodic": lambda n: (torch.arange(n, dtype=torch.int32) % 4096).float(),
    "random_walk": lambda n: torch.randn(n).cumsum(0),
    "runs_of_64": lambda n: torch.randn(n // 64 + 1).repeat_interleave(64)[:n],
    "runs_of_4096": lambda n: torch.randn(n // 4096 + 1).repeat_interleave(4096)[:n],
    "30_of_each": lambda n: _draw_from(torch.randn(n // 30 + 1), n),
    "1000_of_each": lambda n: _draw_from(torch.randn(n // 1000 + 1), n),
    "integers": _random_integers,
    "permutation": lambda n: torch.randperm(n, dtype=torch.int32),
    "token_ids": lambda n: _zipf(150_000, n),
    "hashed_ids": lambda n: _random_integers(10**6 + 1)[_zipf(10**6, n)],
    "packed_pairs": lambda n: _integers(1000, n) * 2**20 + _integers(100, n),
    "ids_and_sentinels": lambda n: _mix(_integers(100_000, n), 0.01, 2**31 - 1),
    "and_of_3": lambda n: _sparse_bits(n, masks=3),
    "and_of_4": lambda n: _sparse_bits(n, masks=4),
    "and_of_5": lambda n: _sparse_bits(n, masks=5),
    "small_clusters": lambda n: _clusters(n, size=300, width=16),
    "large_clusters": lambda n: _clusters(n, size=50_000, width=5000),
    "lattice": lambda n: _integers(min(n // 35_000 + 1, 2**13), n) * 2**18 + _integers(900, n),
    "nested": _nested,
}
MAKERS = {**LEADERBOARD, **SMOOTH, **REPETITIVE, **OTHERS}

# The places that the kernels sample hold ordinary values. These fill the others, out of that range.
AGAINST_THE_SAMPLE: dict[str, Maker] = {
    "hidden_uniform": lambda n: _integers(2**31, n, low=2**20),
    "hidden_nested": lambda n: _nested(n) | 2**30,
}


def hide_from_sample(row: Tensor, plan: _kernels.SortPlan) -> Tensor:
    sampled = torch.tensor(plan.sampled_indices(), dtype=torch.int64, device=row.device)
    return row.index_put((sampled,), torch.randint_like(sampled, 2**20, dtype=row.dtype))


def make_values(name: str, length: int, device: str) -> Tensor:
    with torch.device(device):
        if name in MAKERS:
            return MAKERS[name](length)
        row = AGAINST_THE_SAMPLE[name](length)
    return hide_from_sample(row, _sorting_launch.plan_for(length, row.itemsize, row.device))


def make_values_as(dtype: str, name: str, length: int, device: str) -> Tensor:
    """`dtype` is one of DTYPES."""
    row = make_values(name, length, device)
    if dtype == "32-bit":
        return row
    narrow = getattr(torch, dtype)
    return row.view(narrow)[:length] if name == "bits" else row.to(narrow)
