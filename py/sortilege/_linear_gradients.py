"""The linear layers' backward passes, by PyTorch's matmul."""

from typing import Any

import torch
from torch import Tensor

from sortilege.portable.linear import ACTIVATIONS

type Gradients = tuple[Tensor | None, ...]


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(0).flatten(0, -2)


def _of_factors(ctx: Any, gradient: Tensor, x: Tensor, weight: Tensor) -> Gradients:
    needs_x, needs_weight = ctx.needs_input_grad[:2]
    return (
        gradient @ weight if needs_x else None,
        _as_matrix(gradient).T @ _as_matrix(x) if needs_weight else None,
    )


def save_for_linear(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, bias, residual, _ = inputs
    # Each factor is needed only for the other's gradient.
    ctx.save_for_backward(x if weight.requires_grad else None, weight if x.requires_grad else None)
    ctx.dtype = x.dtype
    ctx.needs_bias = bias is not None and bias.requires_grad
    ctx.needs_residual = residual is not None and residual.requires_grad


def linear_backward(ctx: Any, gradient: Tensor) -> Gradients:
    return (
        *_of_factors(ctx, gradient.to(ctx.dtype), *ctx.saved_tensors),
        _as_matrix(gradient).sum(0).to(ctx.dtype) if ctx.needs_bias else None,
        gradient if ctx.needs_residual else None,
        None,
    )


def save_for_gated(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, ctx.activation = inputs
    ctx.save_for_backward(x, weight)


def gated_backward(ctx: Any, gradient: Tensor) -> Gradients:
    """Multiplies again, since the forward pass never writes the gate's inputs."""
    x, weight = ctx.saved_tensors
    gate, up = (x @ weight.T).tensor_split(2, -1)
    if ctx.activation == "silu":
        of_gate = torch.ops.aten.silu_backward(gradient * up, gate)
    else:
        of_gate = torch.ops.aten.gelu_backward(gradient * up, gate, approximate="tanh")
    of_up = gradient * ACTIVATIONS[ctx.activation](gate)
    return *_of_factors(ctx, torch.cat([of_gate, of_up], -1), x, weight), None
