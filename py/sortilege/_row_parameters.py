"""Turns the sampler's per-row arguments into what its operators take.

An operator takes each parameter as a pair: a tensor that is 0-d or has one value for each row,
and a number that counts when the tensor is None.
"""

import torch
from torch import Tensor

from sortilege import _checks

RowParameter = tuple[Tensor | None, int]

_INT_OR_TENSOR = "an int or a tensor"


def _per_row(name: str, value: Tensor, rows: Tensor, *, allow_floats: bool) -> Tensor:
    _checks.check_tensor(name, value, rows.device)
    if not (value.dim() == 1 and rows.dim() == 2 and value.shape[0] == rows.shape[0]):
        value = _flatten(name, value, rows.shape[:-1])
    dtype = value.dtype
    if dtype is torch.int64 or dtype is torch.int32:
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


def top_k(value: Tensor | int | None, rows: Tensor) -> RowParameter:
    if value is None:
        return None, 0
    if isinstance(value, Tensor):
        return _per_row("top_k", value, rows, allow_floats=True), 0
    k = _checks.as_integer("top_k", value, _INT_OR_TENSOR)
    return None, max(0, min(k, _checks.INT64_MAX))


def _word(name: str, value: Tensor | int, rows: Tensor) -> RowParameter:
    """A seed or an offset, as the int64 that has its low 64 bits."""
    if isinstance(value, Tensor):
        return _per_row(name, value, rows, allow_floats=False), 0
    number = _checks.as_integer(name, value, _INT_OR_TENSOR)
    if _checks.INT64_MIN <= number <= _checks.INT64_MAX:
        return None, number
    return None, (number - _checks.INT64_MIN) % 2**64 + _checks.INT64_MIN


def seed_and_offset(
    seed: Tensor | int | None,
    offset: Tensor | int | None,
    generator: torch.Generator | None,
    rows: Tensor,
) -> tuple[RowParameter, RowParameter]:
    """Advances a generator if no seed is given, so call it after all other checks."""
    if seed is None and offset is None:
        drawn = _draw_seed(generator, rows.device)
        return (drawn, 0), (drawn, 0)
    if seed is None or offset is None:
        given = "offset" if seed is None else "seed"
        raise ValueError(
            f"seed and offset must be given together, got only {given}; add 1 to the offset at "
            "each step"
        )
    if generator is not None:
        raise ValueError("generator must be None when seed is given, got both")
    return _word("seed", seed, rows), _word("offset", offset, rows)


def _draw_seed(generator: torch.Generator | None, device: torch.device) -> Tensor:
    # Drawn on the device by PyTorch itself: that is fresh at each replay of a graph, and it
    # advances the generator under its own lock, which get_offset and set_offset cannot do.
    if generator is None:
        return torch.randint(2**62, (), device=device)
    if not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
    if generator.device.type != device.type:
        raise ValueError(f"generator must be on {device} like the input, got {generator.device}")
    return torch.randint(2**62, (), device=device, generator=generator)
