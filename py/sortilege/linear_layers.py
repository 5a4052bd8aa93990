"""Linear layers, as functions."""

from typing import Any, Literal, TypeGuard

import torch
from torch import Tensor

from sortilege import _checks, _linear_ops
from sortilege._repeats import checked_once
from sortilege.portable.linear import ACTIVATIONS


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Computes `x @ weight.T + bias + residual` in float32, and rounds once.

    For float16 and bfloat16 on Hopper, a row's result depends on nothing but that row, the weight,
    the bias and its residual. Other devices and dtypes use PyTorch's matmul, with no such promise.

    Args:
        x: `[..., K]` floats.
        weight: `[N, K]`, of the dtype of `x`.
        bias: `[N]`, of the dtype of `x`.
        residual: Of the result's shape and dtype. Autocast does not lower it, but widens the result
            to float32.
        out_dtype: That of `x`, or float32 for the unrounded sums.
        out: A tensor to write the result to. It may be `residual`, and takes no gradient.

    Returns:
        A tensor of shape `[..., N]`.
    """
    if autocast := _autocast_dtype(x):
        x, weight, bias = (
            _lowered(x, autocast),
            _lowered(weight, autocast),
            _lowered(bias, autocast),
        )
        if _can_be_lowered(residual):
            out_dtype = out_dtype or torch.promote_types(residual.dtype, autocast)
            residual = residual.float() if out_dtype == torch.float32 else residual
    if out is None:
        result: Tensor = _linear(x, weight, bias, residual, out_dtype)
        return result

    _check_linear(x, weight, bias, residual, out_dtype)
    _checks.check_out(out, (*x.shape[:-1], weight.shape[0]), out_dtype or x.dtype, x.device)
    if _checks.may_need_gradient(out, x, weight, bias, residual):
        raise ValueError("out must be None when it or an input needs a gradient, got a tensor")
    _linear_ops.linear_into(out, x, weight, bias, residual)
    return out


def gated_linear(
    x: Tensor, weight: Tensor, *, activation: Literal["silu", "gelu_tanh"] = "silu"
) -> Tensor:
    """Computes `activation(x @ gate.T) * (x @ up.T)` in float32, and rounds once.

    It is as batch-invariant as `linear`.

    Args:
        x: `[..., K]` floats.
        weight: `torch.cat([gate, up])`, of shape `[2 * H, K]` and of the dtype of `x`.
        activation: "silu", or "gelu_tanh" for GELU's approximation by tanh.

    Returns:
        A tensor of shape `[..., H]`.
    """
    if autocast := _autocast_dtype(x):
        x, weight = _lowered(x, autocast), _lowered(weight, autocast)
    result: Tensor = _gated_linear(x, weight, activation)
    return result


_LOWERED_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def _check_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    out_dtype: torch.dtype | None,
) -> tuple[Any, ...]:
    device, features = _check_factors(x, weight)
    if bias is not None:
        _checks.check_like("bias", bias, (features,), device)
        _checks.check_dtype("bias", bias, x.dtype, "x")
    dtype = x.dtype if out_dtype is None else _result_dtype(x, out_dtype)
    if residual is not None:
        _checks.check_like("residual", residual, (*x.shape[:-1], features), device)
        _checks.check_dtype("residual", residual, dtype, "the result")
    return x, weight, bias, residual, out_dtype


def _check_gated(x: Tensor, weight: Tensor, activation: str) -> tuple[Tensor, Tensor, str]:
    _, features = _check_factors(x, weight)
    if features % 2 != 0:
        raise ValueError(f"weight must have shape [2 * H, K], got {list(weight.shape)}")
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, got {activation!r}")
    return x, weight, activation


def _check_factors(x: Tensor, weight: Tensor) -> tuple[torch.device, int]:
    """Returns their device, and N."""
    _checks.check_floats("x", x)
    device = x.device
    _checks.check_tensor("weight", weight, device)
    x_shape, weight_shape = x.shape, weight.shape
    if len(weight_shape) != 2:
        raise ValueError(f"weight must have shape [N, K], got {list(weight_shape)}")
    if len(x_shape) == 0 or x_shape[-1] != weight_shape[1]:
        raise ValueError(
            f"x must have shape [..., {weight_shape[1]}] to fit a weight of shape "
            f"{list(weight_shape)}, got {list(x_shape)}"
        )
    _checks.check_dtype("weight", weight, x.dtype, "x")
    _checks.refuse_forward_mode("linear layers have")
    return device, weight_shape[0]


def _result_dtype(x: Tensor, out_dtype: torch.dtype) -> torch.dtype:
    if out_dtype is x.dtype or out_dtype is torch.float32:
        return out_dtype
    raise TypeError(f"out_dtype must be None, {x.dtype} or torch.float32, got {out_dtype!r}")


def _autocast_dtype(x: object) -> torch.dtype | None:
    if not _can_be_lowered(x):
        return None
    kind = "cuda" if x.is_cuda else x.device.type
    is_enabled = kind != "meta" and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if is_enabled else None


def _can_be_lowered(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value.dtype in _LOWERED_DTYPES


def _lowered(value: Any, dtype: torch.dtype) -> Any:
    return value.to(dtype) if _can_be_lowered(value) else value


_linear = checked_once(_check_linear, _linear_ops.prepare_linear, _linear_ops.linear)
_gated_linear = checked_once(_check_gated, _linear_ops.prepare_gated, _linear_ops.gated_linear)
