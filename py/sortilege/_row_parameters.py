"""Checks the sampler's per-row arguments. Each tensor comes out 0-d, or with one for each row."""

import math
import numbers

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value

from sortilege import _checks
from sortilege._sampling_types import ORDERS, DrawSettings, FilterSettings, Integer, Real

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


def _top_k(value: Integer, rows: Tensor) -> Integer:
    if value is None:
        return None
    if isinstance(value, Tensor):
        return per_row("top_k", value, rows, allow_floats=True)
    k = _checks.as_integer("top_k", value, _INT_OR_TENSOR)
    return max(0, min(k, _checks.INT64_MAX))


def _real(
    name: str, value: Real, rows: Tensor, least: float = -math.inf, most: float = math.inf
) -> Real:
    """A number has to be from `least` to `most`."""
    if value is None:
        return None
    if isinstance(value, Tensor):
        return per_row(name, value, rows, allow_floats=True)
    if isinstance(value, bool) or not isinstance(value, _REALS):
        raise TypeError(f"{name} must be a number or a tensor, got {type(value).__name__}")
    if not (value >= least if most == math.inf else value <= most):
        limit = f"at least {least}" if most == math.inf else f"at most {most}"
        raise ValueError(f"{name} must be {limit}, got {value}")
    if torch.compiler.is_compiling() and not has_static_value(value):
        # An operator's float argument would be compiled in, once for each value.
        return torch.ones((), dtype=torch.float32, device=rows.device) * value
    return float(value)


def filters(rows: Tensor, given: FilterSettings) -> FilterSettings:
    temperature, top_k, top_p, min_p, order = given
    if not isinstance(order, str) or order not in ORDERS:
        raise ValueError(f"order must be one of {', '.join(ORDERS)}, got {order!r}")
    return (
        _real("temperature", temperature, rows, least=0),
        _top_k(top_k, rows),
        _real("top_p", top_p, rows, least=0),
        _real("min_p", min_p, rows, most=1),
        order,
    )


def _word(name: str, value: Tensor | int, rows: Tensor) -> Tensor | int:
    """A seed or an offset, as the int64 that has its low 64 bits."""
    if isinstance(value, Tensor):
        return per_row(name, value, rows, allow_floats=False)
    number = _checks.as_integer(name, value, _INT_OR_TENSOR)
    if _checks.INT64_MIN <= number <= _checks.INT64_MAX:
        return number
    return (number - _checks.INT64_MIN) % 2**64 + _checks.INT64_MIN


def draw(rows: Tensor, given: DrawSettings) -> DrawSettings:
    """`draw_seed` checks the generator."""
    seed, offset, generator, invalid_token = given
    invalid_token = _checks.as_int64("invalid_token", invalid_token)
    if seed is None and offset is None:
        return None, None, generator, invalid_token
    if seed is None or offset is None:
        name = "offset" if seed is None else "seed"
        raise ValueError(
            f"seed and offset must be given together, got only {name}; add 1 to the offset at "
            "each step"
        )
    if generator is not None:
        raise ValueError("generator must be None when seed is given, got both")
    return _word("seed", seed, rows), _word("offset", offset, rows), None, invalid_token


def check_token_out(out: Tensor, rows: Tensor, invalid_token: int) -> None:
    _checks.check_tensor("out", out)
    if out.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"out must be torch.int64 or torch.int32, got {out.dtype}")
    _checks.check_out(out, rows.shape[:-1], out.dtype, rows.device)
    if out.dtype == torch.int32 and not -(2**31) <= invalid_token <= 2**31 - 1:
        raise ValueError(f"invalid_token must fit int32 like out, got {invalid_token}")


def seed_and_offset(rows: Tensor, settings: DrawSettings) -> tuple[Tensor | int, Tensor | int]:
    """Advances a generator if no seed is given, so call it after all other checks."""
    seed, offset, generator, _ = settings
    if seed is None or offset is None:
        seed = offset = draw_seed(generator, rows.device)
    return seed, offset


def draw_seed(generator: torch.Generator | None, device: torch.device) -> Tensor:
    if generator is not None and not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
    if generator is not None and generator.device.type != device.type:
        raise ValueError(f"generator must be on {device} like the input, got {generator.device}")
    # Drawn on the device by PyTorch itself: that is fresh at each replay of a graph, and it
    # advances the generator under its own lock, which get_offset and set_offset cannot do. Naming
    # the generator, even None, keeps Inductor from turning this into two launches of its own.
    return torch.randint(2**62, (), device=device, generator=generator)
