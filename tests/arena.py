"""One buffer that holds every tensor of some calls, so that one comparison checks them all."""

import contextlib
import threading
from unittest import mock

import torch

from sortilege import _allocation, _kernels

_GUARD_BYTES = 512  # Also what PyTorch's allocator aligns to.
_GUARD = 0x5A
_current = threading.local()


class Arena:
    """Hands out its memory in order, with a guard on each side of each tensor."""

    def __init__(self, nbytes, device):
        self.memory = torch.full((nbytes,), _GUARD, dtype=torch.uint8, device=device)
        self.spans = []

    def like(self, model):
        """A tensor of the same shape, dtype and strides. The model has no gaps."""
        end = self.spans[-1].stop if self.spans else 0
        start = end + -end % _GUARD_BYTES + _GUARD_BYTES
        self.spans.append(slice(start, start + model.nbytes))
        assert self.spans[-1].stop + _GUARD_BYTES <= len(self.memory), "The arena is full"
        return self.memory[self.spans[-1]].view(model.dtype).as_strided(model.shape, model.stride())

    def holds(self, tensor):
        return tensor.untyped_storage().data_ptr() == self.memory.data_ptr()

    def span_of(self, tensor):
        start = tensor.storage_offset() * tensor.itemsize
        return slice(start, start + tensor.nbytes)

    @contextlib.contextmanager
    def serving(self):
        """Within `diverting_allocations`, this thread's new tensors then come from here."""
        _current.arena = self
        try:
            yield
        finally:
            del _current.arena


@contextlib.contextmanager
def diverting_allocations():
    """Replaces the functions with which the package makes results, copies and scratch."""

    def diverted(allocate):
        def allocate_in_arena(*arguments, **options):
            made = allocate(*arguments, **options)
            return _current.arena.like(made) if hasattr(_current, "arena") else made

        return allocate_in_arena

    # Launches keep their allocators, so those from before must not be found.
    def marked_signature(*arguments):
        found = signature(*arguments)
        return found and found + b"diverted"

    allocator, signature = _allocation.allocator, _kernels.signature
    with (
        mock.patch.object(_allocation, "allocator", lambda model: diverted(allocator(model))),
        mock.patch.object(_kernels, "signature", marked_signature),
        mock.patch.object(torch, "empty_like", diverted(torch.empty_like)),
        mock.patch.object(torch.Tensor, "new_empty", diverted(torch.Tensor.new_empty)),
    ):
        yield
