"""Registers operators as torch.ops.sortilege.*."""

from collections.abc import Callable
from typing import Any

import torch

# The plain Library takes half the time for a call that torch.library.custom_op does.
_LIBRARY = torch.library.Library("sortilege", "DEF")  # type: ignore[no-untyped-call]


def register(name: str, signature: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """An operator whose outputs carry no gradient.

    `run` serves every device; `fake` makes the outputs, unfilled, for tracing.
    """
    qualified = f"sortilege::{name}"
    torch.library.define(qualified, signature, lib=_LIBRARY, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(qualified, fake, lib=_LIBRARY)
    return getattr(torch.ops.sortilege, name).default
