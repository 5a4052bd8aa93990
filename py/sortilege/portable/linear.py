"""Linear layers in plain PyTorch."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
}


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """Rounds once, as the kernel does. The caller has applied autocast already."""
    with torch.autocast(x.device.type, enabled=False):
        if residual is None and dtype == x.dtype:
            return F.linear(x, weight, bias).contiguous()
        wide = _wide(x.dtype)
        result = F.linear(x.to(wide), weight.to(wide), None if bias is None else bias.to(wide))
    if residual is not None:
        result += residual
    return result.to(dtype).contiguous()


def gated_linear(x: Tensor, weight: Tensor, activation: str) -> Tensor:
    gate, up = linear(x, weight, None, None, _wide(x.dtype)).tensor_split(2, -1)
    return (ACTIVATIONS[activation](gate) * up).to(x.dtype).contiguous()


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)
