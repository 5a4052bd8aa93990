"""The linear layers' PyTorch operators. They choose the path, and mend layouts for the kernel.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

import torch
from torch import Tensor

from sortilege import (
    _allocation,
    _checks,
    _kernels,
    _library,
    _linear_gradients,
    _linear_shards,
    _paths,
)
from sortilege._repeats import Launch
from sortilege.portable import linear as portable

_GATES = {None: 0, "silu": 1, "gelu_tanh": 2}  # As in cuda/linear/linear.h.
_LINEAR = "Tensor x, Tensor weight, Tensor? bias=None, Tensor? residual=None"


def _check_sizes(x: Tensor, weight: Tensor) -> None:
    # This is checked at run time, so that it puts no bounds on a compiled program's shapes.
    if 0 < x.numel() <= _kernels.MAX_EXTENT and weight.numel() <= _kernels.MAX_EXTENT:
        return
    tokens, (features, depth) = x.shape[:-1].numel(), weight.shape
    if max(tokens, features, depth) > _kernels.MAX_EXTENT:
        raise ValueError(
            f"x and weight must have M, N and K of at most {_kernels.MAX_EXTENT}, "
            f"got {tokens}, {features} and {depth}"
        )


def _round_up(count: int, unit: int) -> int:
    return count + -count % unit


def _plain_factors(x: Tensor, weight: Tensor) -> list[Tensor]:
    """Factors of the same product that have columns, and evenly spaced rows."""
    depth = weight.shape[1]
    if depth == 0:
        return [each.new_zeros(*each.shape[:-1], _kernels.ROW_ALIGNMENT) for each in (x, weight)]
    return [x.reshape(-1, depth), weight]


def _launch(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None = None,
) -> Tensor:
    if out.numel() == 0:
        return out
    if residual is not None and not residual.is_contiguous():
        residual = residual.reshape(-1, residual.shape[-1])
    gate = _GATES[activation]
    if not _kernels.run_linear(x, weight, bias, residual, out, gate, None):
        x, weight = _plain_factors(x, weight)
        launched = _kernels.run_linear(x, weight, bias, residual, out, gate, None)
        assert launched
    return out


def _new_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[0], dtype=out_dtype)


def prepare_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Launch:
    _check_sizes(x, weight)
    dtype = out_dtype or x.dtype
    has_kernel = _paths.has_kernel(x, _paths.LINEAR_DTYPES)
    new = _allocation.allocator(_new_linear(x, weight, out_dtype=dtype)) if has_kernel else None

    def linear(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        *_: object,
    ) -> Tensor:
        if new is None:
            return portable.linear(x, weight, bias, residual, dtype)
        return _launch(new(), x, weight, bias, residual)

    return linear


def _linear_into(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> None:
    # A block reads an element of the residual before it writes that of the output, and no other.
    in_place = residual is not None and _checks.is_same_view(out, residual)
    if (
        not _paths.has_kernel(x, _paths.LINEAR_DTYPES)
        or (out.dim() > 2 and not out.is_contiguous())
        or _kernels.may_overlap(out, (x, weight, bias, None if in_place else residual))
    ):
        out.copy_(linear(x, weight, bias, residual, out.dtype))
        return
    _check_sizes(x, weight)
    _launch(out, x, weight, bias, residual)
    torch.autograd.graph.increment_version(out)


def _new_gated(x: Tensor, weight: Tensor, activation: str = "silu") -> Tensor:
    *batch, _ = x.shape
    return x.new_empty(*batch, weight.shape[0] // 2)


def prepare_gated(x: Tensor, weight: Tensor, activation: str = "silu") -> Launch:
    _check_sizes(x, weight)
    if not _paths.has_kernel(x, _paths.LINEAR_DTYPES):
        return lambda x, weight, *_: portable.gated_linear(x, weight, activation)
    if weight.shape[0] // 2 % _kernels.GATE_RUN != 0:
        return lambda x, weight, *_: _gate_with_padding(x, weight, activation)
    new = _allocation.allocator(_new_gated(x, weight))
    return lambda x, weight, *_: _launch(new(), x, weight, None, None, activation)


def _gate_with_padding(x: Tensor, weight: Tensor, activation: str) -> Tensor:
    half, depth = weight.shape[0] // 2, weight.shape[1]
    # The added rows stay unfilled, since their results are dropped.
    sizes = _round_up(half, _kernels.GATE_RUN), _round_up(depth, _kernels.ROW_ALIGNMENT)
    padded = weight.new_empty(2, *sizes)
    if depth > 0:
        _kernels.align_factors(weight[:half], weight[half:], padded[0, :half], padded[1, :half])
    wide = x.new_empty(*x.shape[:-1], sizes[0])
    _launch(wide, x, padded.flatten(0, 1)[:, :depth], None, None, activation)
    return wide[..., :half].clone(memory_format=torch.contiguous_format)


linear = _library.register(
    "linear",
    f"({_LINEAR}, ScalarType? out_dtype=None) -> Tensor",
    prepare_linear,
    _new_linear,
    gradient=(_linear_gradients.save_for_linear, _linear_gradients.linear_backward),
    shardings=_linear_shards.linear_rules,
)
linear_into = _library.register(
    "linear_into",
    f"(Tensor(a!) out, {_LINEAR}) -> ()",
    lambda *_: _linear_into,
    fake=lambda *_: None,
)
gated_linear = _library.register(
    "gated_linear",
    '(Tensor x, Tensor weight, str activation="silu") -> Tensor',
    prepare_gated,
    _new_gated,
    gradient=(_linear_gradients.save_for_gated, _linear_gradients.gated_backward),
    shardings=_linear_shards.gated_rules,
)
