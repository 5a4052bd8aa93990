"""Rows of probabilities or logits, from typical to hostile, for the benchmarks and the tests."""

from collections.abc import Callable

import torch
from torch import Tensor


def _normal(noise: Tensor) -> Tensor:
    return 2**0.5 * (2 * noise.clamp(1e-7) - 1).erfinv()


def _softmax(noise: Tensor, _: Tensor) -> Tensor:
    return (3 * _normal(noise)).softmax(-1)


def _softmax_of_bfloat16(noise: Tensor, _: Tensor) -> Tensor:
    return (3 * _normal(noise)).bfloat16().float().softmax(-1)


def _zipf(noise: Tensor, index: Tensor) -> Tensor:
    """Like a language model's: the likely tokens crowd at low indices."""
    return (2 * _normal(noise) - 1.5 * (index + 100).log()).softmax(-1)


def _floor_with_peak(noise: Tensor, _: Tensor) -> Tensor:
    """Ties under the widest range of values, which takes radix selection the most passes."""
    return torch.where(noise == noise.amax(-1, keepdim=True), 3e38, 1e-38)


def _shared_top_bits(noise: Tensor, _: Tensor) -> Tensor:
    return 1 + (noise * 4096).floor() * 2.0**-23


def _one_lane(noise: Tensor, index: Tensor) -> Tensor:
    """The large values all fall to the first lane of each warp."""
    return noise + (index % 128 < 4)


def _one_block(noise: Tensor, index: Tensor) -> Tensor:
    """The large values all fall to the first block of the cluster."""
    return noise + (index % 512 < 32)


def _ties_with_peak(noise: Tensor, index: Tensor) -> Tensor:
    """Like the floor with a peak, but with few enough ties that they are gathered in vain first."""
    floor = _floor_with_peak(noise, index)
    return floor * ((index % 16384 < 2048) | (floor > 1))


def _one_bank(noise: Tensor, index: Tensor) -> Tensor:
    """Unless radix bins are shuffled, a warp's first counts all go to one shared-memory bank."""
    bins = 32 * (90 + index // 4 % 32)
    return (bins << 18 | 1).int().view(torch.float32).expand_as(noise)


# Each takes uniform noise and the column indices.
PATTERNS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "softmax": _softmax,
    "softmax_of_bfloat16": _softmax_of_bfloat16,
    "zipf": _zipf,
    "uniform": lambda noise, _: noise + 2.0**-24,
    "sparse": lambda noise, _: noise * (noise >= noise.amax(-1, keepdim=True) - 2e-4),
    "ascending": lambda noise, index: (index + 1.0).expand_as(noise),
    "all_equal": lambda noise, _: torch.full_like(noise, 0.25),
    "four_values": lambda noise, _: (4 * noise).floor() + 1,
    "shared_top_bits": _shared_top_bits,
    "floor_with_peak": _floor_with_peak,
    "ties_with_peak": _ties_with_peak,
    "one_bank": _one_bank,
    "one_lane": _one_lane,
    "one_block": _one_block,
}


def make_rows(pattern: str, rows: int, vocabulary: int, device: str) -> Tensor:
    """float32, from PyTorch's default generator."""
    noise = torch.rand(rows, vocabulary, device=device)
    return PATTERNS[pattern](noise, torch.arange(vocabulary, device=device)).contiguous()


def make_logits(pattern: str, rows: int, vocabulary: int, device: str) -> Tensor:
    """float32 logits whose softmax follows the pattern. Those of "softmax" are 3 x a normal."""
    if pattern == "softmax":
        return 3 * torch.randn(rows, vocabulary, device=device)
    return make_rows(pattern, rows, vocabulary, device).log()
