"""Argument checks that any op may need. Each error says what came and what was expected."""

import numbers

import torch
from torch import Tensor

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1


def check_tensor(name: str, value: object, device: torch.device | None = None) -> None:
    """Requires a dense tensor, on `device` if one is given."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if value.layout != torch.strided or value.is_nested:
        kind = "a nested tensor" if value.is_nested else f"layout {value.layout}"
        raise TypeError(f"{name} must be a dense tensor, got {kind}")
    if device is not None and value.device != device:
        raise ValueError(f"{name} must be on {device} like the input, got {value.device}")


def as_integer(name: str, value: object, expected: str = "an int") -> int:
    """Accepts Python, NumPy and symbolic integers, and no bools."""
    if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
        return value  # type: ignore[return-value]  # int() would fix a symbol's value.
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"{name} must be {expected}, got {type(value).__name__}")


def check_out(out: Tensor, shape: torch.Size, dtype: torch.dtype, device: torch.device) -> None:
    check_tensor("out", out, device)
    if out.dtype != dtype:
        raise TypeError(f"out must be {dtype}, got {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {list(shape)}, got {list(out.shape)}")
    if not out.is_contiguous() and _repeats_elements(out):
        raise ValueError(
            f"out must have memory of its own for each element, got shape {list(out.shape)} "
            f"with strides {list(out.stride())}"
        )


def _repeats_elements(tensor: Tensor) -> bool:
    """Whether two axes may reach one element. Slices and permutations never do."""
    axes = [axis for axis in zip(tensor.shape, tensor.stride(), strict=True) if axis[0] > 1]
    for i, (_, stride) in enumerate(axes):
        inner = [(n - 1) * step for j, (n, step) in enumerate(axes) if j != i and step <= stride]
        if stride <= sum(inner):
            return True
    return False


def may_overlap(first: Tensor, second: Tensor) -> bool:
    """Whether the address ranges of two real tensors meet."""
    return first.data_ptr() < _end_address(second) and second.data_ptr() < _end_address(first)


def _end_address(tensor: Tensor) -> int:
    if tensor.is_contiguous():
        return tensor.data_ptr() + tensor.nbytes
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.itemsize
