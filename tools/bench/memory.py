"""Measures the GPU memory that a call takes."""

from collections.abc import Callable

import torch


def peak_bytes(function: Callable[[], object]) -> int:
    """What it asks for. The allocator may hand out more, depending on what it has cached."""
    torch.cuda.reset_peak_memory_stats()
    before: int = torch.cuda.memory_stats()["requested_bytes.all.current"]
    function()
    peak: int = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    return peak - before
