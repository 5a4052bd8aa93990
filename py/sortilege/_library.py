"""Registers operators as torch.ops.sortilege.*."""

from collections.abc import Callable
from typing import Any

import torch
from torch._library.autograd import Info, make_autograd_impl
from torch.compiler import is_dynamo_compiling
from torch.distributed.tensor.experimental import register_sharding

from sortilege import _kernels

# The plain Library takes half the time for a call that torch.library.custom_op does.
_LIBRARY = torch.library.Library("sortilege", "DEF")  # type: ignore[no-untyped-call]


def register(
    name: str,
    signature: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    gradient: tuple[Callable[..., None], Callable[..., Any]] | None = None,
    shardings: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Defines an operator, and returns the fastest way to call it.

    `run` serves every device; `fake` makes the outputs, unfilled, for tracing. `gradient` has what
    saves for the backward pass, and that pass. Without it, the outputs carry none. `shardings`
    lists the placements of DTensors that the operator can run on.
    """
    qualified = f"sortilege::{name}"
    torch.library.define(qualified, signature, lib=_LIBRARY, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(qualified, fake, lib=_LIBRARY)
    operator = getattr(torch.ops.sortilege, name).default
    autograd = torch.library.fallthrough_kernel
    if gradient:
        autograd = _autograd_kernel(operator, run, *gradient)
    _LIBRARY.impl(name, autograd, "Autograd", with_keyset=bool(gradient))  # type: ignore[no-untyped-call]
    if shardings:
        register_sharding(operator)(shardings)

    def call(*arguments: Any) -> Any:
        # The dispatcher takes longer than a small kernel does.
        is_plain = not is_dynamo_compiling() and _kernels.is_plain_call(arguments)
        return (run if is_plain and arguments[0].is_cuda else operator)(*arguments)

    return call


def _autograd_kernel(
    operator: Any, run: Callable[..., Any], save: Callable[..., None], backward: Callable[..., Any]
) -> Any:
    """That of `register_autograd`, less its second trip through the dispatcher where it can."""
    general = make_autograd_impl(operator, Info(backward, save))

    def kernel(keys: Any, *arguments: Any) -> Any:
        if _kernels.is_plain_call(arguments):  # As when a compiled program runs.
            return run(*arguments)
        return general(keys, *arguments)

    return kernel
