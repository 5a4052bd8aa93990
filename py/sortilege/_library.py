"""Registers operators as torch.ops.sortilege.*."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch.distributed.tensor.experimental import register_sharding

from sortilege._repeats import Launch, by_signature

# The plain Library takes half the time for a call that torch.library.custom_op does.
_LIBRARY = torch.library.Library("sortilege", "DEF")  # type: ignore[no-untyped-call]


def register(
    name: str,
    signature: str,
    prepare: Callable[..., Launch],
    fake: Callable[..., Any],
    gradient: tuple[Callable[..., None], Callable[..., Any]] | None = None,
    shardings: Callable[..., Any] | None = None,
    *,
    numbers_vary: bool = False,
) -> Callable[..., Any]:
    """Defines an operator, and returns it.

    `prepare` serves every device; `fake` makes the outputs, unfilled, for tracing. `gradient` has
    what saves for the backward pass, and that pass. Without it, the outputs carry none. `shardings`
    lists the placements of DTensors that the operator can run on.
    """
    qualified = f"sortilege::{name}"
    torch.library.define(qualified, signature, lib=_LIBRARY, tags=[torch.Tag.pt2_compliant_tag])
    operator: Any = getattr(torch.ops.sortilege, name).default
    _spare_the_dispatcher(operator, prepare, numbers_vary)

    run = by_signature(prepare, lambda *arguments: prepare(*arguments)(*arguments), numbers_vary)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(qualified, fake, lib=_LIBRARY)
    if gradient:
        save, backward = gradient
        torch.library.register_autograd(qualified, backward, setup_context=save, lib=_LIBRARY)
    else:
        _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")  # type: ignore[no-untyped-call]
    if shardings:
        register_sharding(operator)(shardings)
    return cast(Callable[..., Any], operator)


def _spare_the_dispatcher(
    operator: Any, prepare: Callable[..., Launch], numbers_vary: bool
) -> None:
    """Sends each call that has a signature straight to its launch, as a compiled program's has.

    The dispatcher takes longer than a small kernel does. This changes the operator's hash, so it
    comes before any other use of the operator.
    """
    dispatch = operator._op
    call_in_order = by_signature(prepare, dispatch, numbers_vary)
    names = [argument.name for argument in operator._schema.arguments]

    def call(*given: Any, **named: Any) -> Any:
        # Inductor names each argument that has a default.
        if named and [*named] != names[len(given) :]:
            return dispatch(*given, **named)
        return call_in_order(*given, *named.values())

    operator._op = call
