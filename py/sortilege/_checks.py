"""Argument checks that any op may need. Each error says what came and what was expected."""

import numbers

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import has_static_value

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1

_FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def check_tensor(name: str, value: object, device: torch.device | None = None) -> None:
    """Requires a dense tensor, on `device` if one is given."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if value.layout != torch.strided or value.is_nested:
        kind = "a nested tensor" if value.is_nested else f"layout {value.layout}"
        raise TypeError(f"{name} must be a dense tensor, got {kind}")
    if device is not None and value.device != device:
        raise ValueError(f"{name} must be on {device} like the input, got {value.device}")


def check_floats(name: str, value: Tensor) -> None:
    check_tensor(name, value)
    if value.dtype not in _FLOATS:
        raise TypeError(f"{name} must be float32, float16, bfloat16 or float64, got {value.dtype}")


def check_rows(name: str, rows: Tensor) -> None:
    check_floats(name, rows)
    if rows.dim() == 0 or rows.shape[-1] == 0:
        raise ValueError(f"{name} must have shape [..., V] with V >= 1, got {list(rows.shape)}")


def check_like(name: str, value: Tensor, shape: tuple[int, ...], device: torch.device) -> None:
    check_tensor(name, value, device)
    if value.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, got {list(value.shape)}")


def check_dtype(name: str, value: Tensor, dtype: torch.dtype, model: str) -> None:
    if value.dtype != dtype:
        raise TypeError(f"{name} must be {dtype} like {model}, got {value.dtype}")


def may_need_gradient(*values: object) -> bool:
    """In reverse mode, for any tensor among the values."""
    if not torch.is_grad_enabled():
        return False
    for value in values:
        if isinstance(value, Tensor) and value.requires_grad:
            return True
    # Under vmap, a tensor does not show that it requires one.
    return torch._C._are_functorch_transforms_active()


def refuse_forward_mode(subject: str) -> None:
    # PyTorch would give a custom operator's result a tangent of zero. Looking for tangents is not
    # enough, since that of an outer transform is hidden.
    if forward_ad._current_level >= 0:
        raise NotImplementedError(f"Sortilege's {subject} no forward-mode derivative")


def as_integer(name: str, value: object, expected: str = "an int") -> int:
    """Accepts Python, NumPy and symbolic integers, and no bools."""
    if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
        return value  # type: ignore[return-value]  # int() would fix a symbol's value.
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"{name} must be {expected}, got {type(value).__name__}")


def as_int64(name: str, value: object) -> int:
    number = as_integer(name, value)
    # Comparing a symbol would put bounds on a compiled program's shapes.
    is_known = not torch.compiler.is_compiling() or has_static_value(number)
    if is_known and not INT64_MIN <= number <= INT64_MAX:
        raise ValueError(f"{name} must fit int64, got {number}")
    return number


def check_out(
    out: Tensor,
    shape: tuple[int, ...],
    dtype: torch.dtype,
    device: torch.device,
    name: str = "out",
) -> None:
    check_like(name, out, shape, device)
    check_dtype(name, out, dtype, "the result")
    if not torch.compiler.is_compiling() and out.is_neg():
        raise ValueError(
            f"{name} must be a plain view, got one that negates, as z.conj().imag does"
        )
    if not out.is_contiguous() and _repeats_elements(out):
        raise ValueError(
            f"{name} must have memory of its own for each element, got shape {list(out.shape)} "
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


def is_same_view(first: Tensor, second: Tensor) -> bool:
    """For two real tensors of one shape and dtype."""
    return first.data_ptr() == second.data_ptr() and first.stride() == second.stride()
