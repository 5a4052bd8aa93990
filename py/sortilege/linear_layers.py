"""Linear layers, as functions."""

from typing import Literal

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sortilege import _checks, _linear_ops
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
    _check_factors(x, weight)
    if bias is not None:
        _checks.check_like("bias", bias, weight.shape[:1], x.device)
    if residual is not None:
        _checks.check_like("residual", residual, (*x.shape[:-1], weight.shape[0]), x.device)
    if autocast := _autocast_dtype(x):
        x, weight = _lowered(x, autocast), _lowered(weight, autocast)
        bias = None if bias is None else _lowered(bias, autocast)
        if residual is not None and residual.dtype in _LOWERED_DTYPES:
            out_dtype = out_dtype or torch.promote_types(residual.dtype, autocast)
            residual = residual.float() if out_dtype == torch.float32 else residual

    dtype = _result_dtype(x, out_dtype)
    _checks.check_dtype("weight", weight, x.dtype, "x")
    if bias is not None:
        _checks.check_dtype("bias", bias, x.dtype, "x")
    if residual is not None:
        _checks.check_dtype("residual", residual, dtype, "the result")
    if out is None:
        if bias is None and residual is None and out_dtype is None:
            return _linear_ops.linear(x, weight)
        return _linear_ops.linear(x, weight, bias, residual, out_dtype)

    _checks.check_out(out, (*x.shape[:-1], weight.shape[0]), dtype, x.device)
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
    _check_factors(x, weight)
    if weight.shape[0] % 2 != 0:
        raise ValueError(f"weight must have shape [2 * H, K], got {list(weight.shape)}")
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {list(ACTIVATIONS)}, got {activation!r}")
    if autocast := _autocast_dtype(x):
        x, weight = _lowered(x, autocast), _lowered(weight, autocast)
    _checks.check_dtype("weight", weight, x.dtype, "x")
    return _linear_ops.gated_linear(x, weight, activation)


_LOWERED_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def _check_factors(x: Tensor, weight: Tensor) -> None:
    _checks.check_floats("x", x)
    _checks.check_tensor("weight", weight, x.device)
    if weight.dim() != 2:
        raise ValueError(f"weight must have shape [N, K], got {list(weight.shape)}")
    if x.dim() == 0 or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"x must have shape [..., {weight.shape[1]}] to fit a weight of shape "
            f"{list(weight.shape)}, got {list(x.shape)}"
        )
    # PyTorch would give a custom operator's result a tangent of zero. Looking for tangents is not
    # enough, since that of an outer transform is hidden.
    if forward_ad._current_level >= 0:
        raise NotImplementedError("Sortilege's linear layers have no forward-mode derivative")


def _result_dtype(x: Tensor, out_dtype: torch.dtype | None) -> torch.dtype:
    if out_dtype is None or out_dtype == x.dtype or out_dtype == torch.float32:
        return out_dtype or x.dtype
    raise TypeError(f"out_dtype must be None, {x.dtype} or torch.float32, got {out_dtype!r}")


def _autocast_dtype(x: Tensor) -> torch.dtype | None:
    kind = "cuda" if x.is_cuda else x.device.type
    is_enabled = kind != "meta" and torch.is_autocast_enabled(kind) and x.dtype in _LOWERED_DTYPES
    return torch.get_autocast_dtype(kind) if is_enabled else None


def _lowered(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype) if tensor.dtype in _LOWERED_DTYPES else tensor
