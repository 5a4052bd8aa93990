"""Registers operators as torch.ops.sortilege.*."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sortilege import _checks

# The plain Library takes half the time for a call that torch.library.custom_op does.
_LIBRARY = torch.library.Library("sortilege", "DEF")  # type: ignore[no-untyped-call]


def _define(name: str, signature: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    qualified = f"sortilege::{name}"
    torch.library.define(qualified, signature, lib=_LIBRARY, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(qualified, fake, lib=_LIBRARY)
    return getattr(torch.ops.sortilege, name).default


def register(name: str, signature: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """An operator whose outputs carry no gradient.

    `run` serves every device; `fake` makes the outputs, unfilled, for tracing.
    """
    operator = _define(name, signature, run, fake)
    _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")  # type: ignore[no-untyped-call]
    return operator


def register_differentiable(
    name: str,
    signature: str,
    run: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    save: Callable[..., None],
    backward: Callable[..., Any],
) -> Callable[..., Tensor]:
    """An operator with a backward pass.

    Autograd in Python costs microseconds even when it has nothing to record, so an eager call that
    needs no gradient goes to a twin without it. A traced program may be asked for one later.
    """
    recorded = _define(name, signature, run, fake)
    torch.library.register_autograd(recorded, backward, setup_context=save, lib=_LIBRARY)
    unrecorded = register(f"{name}_no_grad", signature, run, fake)

    def call(*arguments: Any) -> Tensor:
        records = torch.compiler.is_compiling() or _checks.may_need_gradient(*arguments)
        result: Tensor = (recorded if records else unrecorded)(*arguments)
        return result

    return call
