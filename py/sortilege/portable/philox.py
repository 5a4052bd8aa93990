"""Philox4x32-10 over tensors. PyTorch's own generators cannot take a seed for each row."""

import torch
from torch import Tensor

_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10


def philox(key: Tensor, counter_low: Tensor, counter_high: Tensor) -> list[Tensor]:
    """Four 32-bit words for each element. All tensors are int64, and they broadcast."""
    # Bits above the lowest 32 are cleared only where they would matter.
    keys = [key, key >> 32]
    words = [counter_low, counter_low >> 32, counter_high, counter_high >> 32]
    for _ in range(_ROUNDS):
        first = (words[0] & _WORD) * _MULTIPLIERS[0]
        second = (words[2] & _WORD) * _MULTIPLIERS[1]
        words = [
            (second >> 32) ^ words[1] ^ keys[0],
            second,
            (first >> 32) ^ words[3] ^ keys[1],
            first,
        ]
        keys = [keys[0] + _KEY_STEPS[0], keys[1] + _KEY_STEPS[1]]
    return [word & _WORD for word in words]


def uniform(seed: Tensor, offset: Tensor, stream: Tensor) -> Tensor:
    """float64 in [0, 1), with 53 random bits."""
    high, low, _, _ = philox(seed, offset, stream)
    return ((high << 21) | (low >> 11)).to(torch.float64) * 2.0**-53
