"""Allocates results without the parsing and dispatch of `new_empty`, which small calls feel."""

import torch
from torch import Tensor
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]

type Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]  # Shape, strides and dtype.


def layout_of(tensor: Tensor) -> Layout:
    return tuple(tensor.shape), tensor.stride(), tensor.dtype


def empty(beside: Tensor, layout: Layout) -> Tensor:
    """On the device of `beside`, and fake if that is."""
    # Compiled programs allocate by this function too. It knows only the current device.
    if (
        type(beside) is Tensor
        and beside.is_cuda
        and beside.get_device() == torch._C._cuda_getDevice()
    ):
        tensor: Tensor = _empty_strided_cuda(*layout)
        return tensor
    shape, strides, dtype = layout
    return beside.new_empty_strided(shape, strides, dtype=dtype)
