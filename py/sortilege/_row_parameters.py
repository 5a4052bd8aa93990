"""Turns the sampler's per-row arguments into what its operators take.

An operator takes each parameter as a pair: a tensor that is 0-d or has one value for each row,
and a number that counts when the tensor is None.
"""

import math
import numbers
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value

from sortilege import _checks
from sortilege._sampling_types import ORDERS

type RowParameter = tuple[Tensor | None, float]

_INT_OR_TENSOR = "an int or a tensor"
_REALS = (float, int, torch.SymFloat, torch.SymInt, numbers.Real)


def per_row(name: str, value: Tensor, rows: Tensor, *, allow_floats: bool) -> Tensor:
    _checks.check_tensor(name, value, rows.device)
    if not (value.dim() == 1 and rows.dim() == 2 and value.shape[0] == rows.shape[0]):
        value = _flatten(name, value, rows.shape[:-1])
    return as_readable(name, value, allow_floats=allow_floats)


def as_readable(name: str, value: Tensor, *, allow_floats: bool) -> Tensor:
    """In one of the dtypes that the kernel reads."""
    dtype = value.dtype
    if dtype is torch.int64 or dtype is torch.int32 or (dtype is torch.float32 and allow_floats):
        return value
    if dtype is torch.bool or dtype.is_complex or (dtype.is_floating_point and not allow_floats):
        expected = "real numbers" if allow_floats else "integers"
        raise TypeError(f"{name} must hold {expected}, got {dtype}")
    return value.to(torch.float32 if dtype.is_floating_point else torch.int64)


def _flatten(name: str, value: Tensor, batch: torch.Size) -> Tensor:
    shape = value.shape
    if not shape:
        return value
    if len(shape) == len(batch) + 1 and shape[-1] == 1:
        value = value.squeeze(-1)
    # Lower ranks are refused: a [B] parameter would line up with the S axis of [B, S, V].
    if value.dim() != len(batch) or not all(
        given == wanted or given == 1 for given, wanted in zip(value.shape, batch, strict=True)
    ):
        raise ValueError(
            f"{name} must be 0-d or have shape {list(batch)} or {[*batch, 1]}, where an axis may "
            f"be 1, got {list(shape)}"
        )
    return value.expand(batch).reshape(-1)


def _top_k(value: Tensor | int | None, rows: Tensor) -> RowParameter:
    if value is None:
        return None, 0
    if isinstance(value, Tensor):
        return per_row("top_k", value, rows, allow_floats=True), 0
    k = _checks.as_integer("top_k", value, _INT_OR_TENSOR)
    return None, max(0, min(k, _checks.INT64_MAX))


def _real(
    name: str,
    value: Tensor | float | None,
    rows: Tensor,
    off: float,
    least: float = -math.inf,
    most: float = math.inf,
) -> RowParameter:
    """A number has to be from `least` to `most`."""
    if value is None:
        return None, off
    if isinstance(value, Tensor):
        return per_row(name, value, rows, allow_floats=True), off
    if isinstance(value, bool) or not isinstance(value, _REALS):
        raise TypeError(f"{name} must be a number or a tensor, got {type(value).__name__}")
    if not (value >= least if most == math.inf else value <= most):
        limit = f"at least {least}" if most == math.inf else f"at most {most}"
        raise ValueError(f"{name} must be {limit}, got {value}")
    if torch.compiler.is_compiling() and not has_static_value(value):
        # An operator's float argument would be compiled in, once for each value.
        return torch.ones((), dtype=torch.float32, device=rows.device) * value, off
    return None, float(value)


def filters(
    rows: Tensor,
    top_k: Tensor | int | None,
    top_p: Tensor | float | None,
    min_p: Tensor | float | None,
    order: str,
) -> tuple[Any, ...]:
    if not isinstance(order, str) or order not in ORDERS:
        raise ValueError(f"order must be one of {', '.join(ORDERS)}, got {order!r}")
    return (
        *_top_k(top_k, rows),
        *_real("top_p", top_p, rows, off=1.0, least=0),
        *_real("min_p", min_p, rows, off=0.0, most=1),
        ORDERS.index(order),
    )


def logit_filters(
    rows: Tensor, temperature: Tensor | float | None, *others: Any
) -> tuple[Any, ...]:
    return *filters(rows, *others), *_real("temperature", temperature, rows, off=1.0, least=0)


def _word(name: str, value: Tensor | int, rows: Tensor) -> RowParameter:
    """A seed or an offset, as the int64 that has its low 64 bits."""
    if isinstance(value, Tensor):
        return per_row(name, value, rows, allow_floats=False), 0
    number = _checks.as_integer(name, value, _INT_OR_TENSOR)
    if _checks.INT64_MIN <= number <= _checks.INT64_MAX:
        return None, number
    return None, (number - _checks.INT64_MIN) % 2**64 + _checks.INT64_MIN


def draw(
    rows: Tensor,
    seed: Tensor | int | None,
    offset: Tensor | int | None,
    generator: torch.Generator | None,
    invalid_token: int,
) -> tuple[Any, ...]:
    """Advances a generator if no seed is given, so call it after all other checks."""
    invalid_token = _checks.as_int64("invalid_token", invalid_token)
    if seed is None and offset is None:
        drawn = draw_seed(generator, rows.device)
        return drawn, 0, drawn, 0, invalid_token
    if seed is None or offset is None:
        given = "offset" if seed is None else "seed"
        raise ValueError(
            f"seed and offset must be given together, got only {given}; add 1 to the offset at "
            "each step"
        )
    if generator is not None:
        raise ValueError("generator must be None when seed is given, got both")
    return *_word("seed", seed, rows), *_word("offset", offset, rows), invalid_token


def draw_seed(generator: torch.Generator | None, device: torch.device) -> Tensor:
    # Drawn on the device by PyTorch itself: that is fresh at each replay of a graph, and it
    # advances the generator under its own lock, which get_offset and set_offset cannot do.
    if generator is None:
        return torch.randint(2**62, (), device=device)
    if not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
    if generator.device.type != device.type:
        raise ValueError(f"generator must be on {device} like the input, got {generator.device}")
    return torch.randint(2**62, (), device=device, generator=generator)
