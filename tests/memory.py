"""Runs calls with no GPU memory left."""

import contextlib

import torch


@contextlib.contextmanager
def no_room_for(model):
    """Within it, a tensor of that size can take only the memory that is freed there."""
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / total)
    hoard = []
    try:
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:  # Earlier tests may have left gaps in what is reserved.
                hoard.append(torch.empty_like(model))
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
