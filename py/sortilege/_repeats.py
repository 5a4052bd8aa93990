"""Lets a call that is like an earlier one go straight to its launch.

Checking and planning a small call take longer than its kernel does. They depend only on the call's
signature: each tensor's device, dtype, shape and strides, and each other argument's value.
"""

from collections.abc import Callable
from typing import Any

import torch

from sortilege import _kernels, _library

# Takes the arguments of any call with one signature, and reads only the tensors among them. It
# must keep no tensor alive.
type Launch = Callable[..., Any]

_MOST_SIGNATURES = 4096  # For each function.


def prepared_once(prepare: Callable[..., Launch]) -> Callable[..., Any]:
    """The function that runs an operator."""
    return _by_signature(prepare, lambda *arguments: prepare(*arguments)(*arguments))


def checked_once(
    check: Callable[..., tuple[Any, ...]],
    prepare: Callable[..., Launch],
    operator: Callable[..., Any],
) -> Callable[..., Any]:
    """A public function. `check` gives the operator's arguments, with the same tensors in place."""
    return _by_signature(
        lambda *arguments: prepare(*check(*arguments)),
        lambda *arguments: operator(*check(*arguments)),
    )


def _by_signature(
    prepare: Callable[..., Launch], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    launches: dict[bytes, Launch] = {}

    def call(*arguments: Any) -> Any:
        if not _library.is_plain_context():
            return otherwise(*arguments)
        signature = _kernels.signature(arguments, torch.is_grad_enabled())
        if signature is None:
            return otherwise(*arguments)
        launch = launches.get(signature)
        if launch is None:
            if len(launches) >= _MOST_SIGNATURES:
                launches.clear()
            launch = launches[signature] = prepare(*arguments)
        return launch(*arguments)

    return call
