"""Spots the usual eager call of the sampler, whose arguments need no conversion.

Checking each argument in Python takes several times as long as the kernel runs. So C++ is asked
whether all are ready: a plain matrix, numbers in range, and tensors that the kernel can read as
they are. Any other call gets None here, and goes on to the checks and the operators.
"""

from typing import Any

import torch
from torch import Tensor

from sortilege import _checks, _kernels, _library, _row_parameters
from sortilege._sampling_types import ORDERS, DrawSettings, FilterValues

type GivenFilters = tuple[Any, Any, Any, Any, Any]  # In the order of `Filters`.

_ORDER_NUMBERS = {name: number for number, name in enumerate(ORDERS)}


def for_draw(
    rows: Tensor,
    given: GivenFilters,
    seed: Any,
    offset: Any,
    generator: torch.Generator | None,
    invalid_token: int,
    out: Tensor | None = None,
) -> tuple[FilterValues, DrawSettings] | None:
    """Advances a generator if no seed is given, unless it gives None."""
    is_seeded = seed is not None or offset is not None
    if not _library.is_plain_context() or (is_seeded and generator is not None):
        return None
    integers = (invalid_token, seed, offset) if is_seeded else (invalid_token,)
    ready = _kernels.ready_filters(rows, given, integers, _ORDER_NUMBERS)
    if ready is None or type(invalid_token) is not int:
        return None
    if out is not None:
        if not _library.are_plain((out,)):
            return None
        _checks.check_token_out(out, rows)
    if not is_seeded:
        seed = offset = _row_parameters.draw_seed(generator, rows.device)
    return ready, (seed, offset, invalid_token)


def for_scoring(logits: Tensor, given: GivenFilters, tokens: Tensor) -> FilterValues | None:
    if not _library.is_plain_context() or not isinstance(tokens, Tensor):
        return None
    return _kernels.ready_filters(logits, given, (tokens,), _ORDER_NUMBERS)


def for_filtering(logits: Tensor, given: GivenFilters, out: Tensor | None) -> FilterValues | None:
    if not _library.is_plain_context() or not _library.are_plain((logits, out)):
        return None
    ready = _kernels.ready_filters(logits, given, (), _ORDER_NUMBERS)
    if ready and out is not None:
        _checks.check_out(out, logits.shape, logits.dtype, logits.device)
    return ready
