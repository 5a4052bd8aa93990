"""Lets a call that is like an earlier one go straight to its launch.

Checking and planning a small call take longer than its kernel does. They depend only on the call's
signature: the current device, each tensor's device, dtype, shape and strides, and each other
argument's value. Where `numbers_vary`, as a sampler's offset does, a number counts only by its type
and by how it compares with 0, 1 and the ends of int32. A generator counts only by its type.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_leaves

from sortilege import _kernels

# Takes the arguments of any call with one signature, as they were given. It must keep no tensor
# alive.
type Launch = Callable[..., Any]

_MOST_SIGNATURES = 4096  # For each function.


def checked_once(
    check: Callable[..., tuple[Any, ...]],
    prepare: Callable[..., Launch | None],
    operator: Callable[..., Any],
    *,
    numbers_vary: bool = False,
) -> Callable[..., Any]:
    """A public function. `check` gives the arguments of the other two.

    The operator takes each call for which `check` converts a tensor, or `prepare` gives None.
    """

    def call_operator(*arguments: Any) -> Any:
        return operator(*check(*arguments))

    def check_and_prepare(*arguments: Any) -> Launch:
        checked = check(*arguments)
        launch = prepare(*checked) if _tensor_ids(checked) == _tensor_ids(arguments) else None
        return launch or call_operator

    return by_signature(check_and_prepare, call_operator, numbers_vary)


def _tensor_ids(arguments: tuple[Any, ...]) -> list[int]:
    return [id(value) for value in tree_leaves(arguments) if isinstance(value, Tensor)]


def by_signature(
    prepare: Callable[..., Launch], otherwise: Callable[..., Any], numbers_vary: bool
) -> Callable[..., Any]:
    """A function that keeps what `prepare` gives. A call with no signature goes to `otherwise`."""
    launches: dict[bytes, Launch] = {}

    def call(*arguments: Any) -> Any:
        signature = None if is_dynamo_compiling() else _kernels.signature(arguments, numbers_vary)
        if signature is None:
            return otherwise(*arguments)
        launch = launches.get(signature)
        if launch is None:
            if len(launches) >= _MOST_SIGNATURES:
                launches.clear()
            launch = launches[signature] = prepare(*arguments)
        return launch(*arguments)

    return call
