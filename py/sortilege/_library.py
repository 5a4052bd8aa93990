"""Registers operators as torch.ops.sortilege.*."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor.experimental import register_sharding

# The plain Library takes half the time for a call that torch.library.custom_op does.
_LIBRARY = torch.library.Library("sortilege", "DEF")  # type: ignore[no-untyped-call]

_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)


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
    if gradient:
        save, backward = gradient
        torch.library.register_autograd(qualified, backward, setup_context=save, lib=_LIBRARY)
    else:
        _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")  # type: ignore[no-untyped-call]
    operator = getattr(torch.ops.sortilege, name).default
    if shardings:
        register_sharding(operator)(shardings)

    def call(*arguments: Any) -> Any:
        return (run if _is_plain_call(arguments) else operator)(*arguments)

    return call


def _is_plain_call(arguments: tuple[Any, ...]) -> bool:
    """Whether PyTorch's dispatcher would do nothing but take longer than a small kernel does."""
    if (
        torch.compiler.is_compiling()
        or not arguments[0].is_cuda
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._autograd._profiler_enabled()
        or torch.overrides.has_torch_function(arguments)
    ):
        return False
    records = torch.is_grad_enabled()
    for given in arguments:
        if given is None or not isinstance(given, Tensor):
            continue
        if type(given) not in _PLAIN_TENSORS or given.is_neg() or (records and given.requires_grad):
            return False
    return True
