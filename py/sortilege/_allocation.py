"""Allocates results without the parsing and dispatch of `new_empty`, which small calls feel."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]

from sortilege import _paths

type Allocator = Callable[[], Tensor]


def allocator(model: Tensor) -> Allocator:
    """What makes unfilled tensors like `model`, as long as the current device stays the same."""
    shape, strides, dtype, device = tuple(model.shape), model.stride(), model.dtype, model.device
    if _paths.is_hopper(device) and device.index == torch.cuda.current_device():
        # Compiled programs allocate by this function too. It knows only the current device.
        return functools.partial(_empty_strided_cuda, shape, strides, dtype)
    return functools.partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)
