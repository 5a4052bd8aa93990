"""The sampler's PyTorch operators. They take a matrix of rows, or for `logprobs` any batch.

They take each per-row setting as a pair: a tensor, and a number that counts if the tensor is None.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from sortilege import _library, _row_parameters
from sortilege import _sampling_launch as launch
from sortilege._repeats import Launch
from sortilege._sampling_types import OFF, ORDERS, DrawSettings, FilterSettings, Real

_DRAW = "Tensor? seed, SymInt seed_value, Tensor? offset, SymInt offset_value, SymInt invalid_token"
_FILTERS = (
    "Tensor? top_k, SymInt top_k_value, Tensor? top_p=None, float top_p_value=1.0, "
    "Tensor? min_p=None, float min_p_value=0.0, int order=0"
)
_LOGIT_FILTERS = f"{_FILTERS}, Tensor? temperature=None, float temperature_value=1.0"


def filter_arguments(filters: FilterSettings, are_logits: bool = True) -> tuple[Any, ...]:
    temperature, top_k, top_p, min_p, order = filters
    pairs = *_pair(top_k, OFF.top_k), *_pair(top_p, OFF.top_p), *_pair(min_p, OFF.min_p)
    return *pairs, ORDERS.index(order), *(_pair(temperature, OFF.temperature) if are_logits else ())


def draw_arguments(rows: Tensor, settings: DrawSettings) -> tuple[Any, ...]:
    seed, offset = _row_parameters.seed_and_offset(rows, settings)
    return *_pair(seed, 0), *_pair(offset, 0), settings[-1]


def _pair(value: Real, off: Real) -> tuple[Real, Real]:
    if isinstance(value, Tensor):
        return value, off
    return None, off if value is None else value


def _filters(
    top_k: Tensor | None,
    top_k_value: int,
    top_p: Tensor | None = None,
    top_p_value: float | None = None,
    min_p: Tensor | None = None,
    min_p_value: float | None = None,
    order: int = OFF.order,
    temperature: Tensor | None = None,
    temperature_value: float | None = None,
) -> FilterSettings:
    return (
        temperature_value if temperature is None else temperature,
        top_k_value if top_k is None else top_k,
        top_p_value if top_p is None else top_p,
        min_p_value if min_p is None else min_p,
        ORDERS[order],
    )


def _settings(
    seed: Tensor | None,
    seed_value: int,
    offset: Tensor | None,
    offset_value: int,
    invalid_token: int,
    *filters: Any,
) -> tuple[FilterSettings, DrawSettings]:
    return _filters(*filters), (
        seed_value if seed is None else seed,
        offset_value if offset is None else offset,
        None,
        invalid_token,
    )


def _drawing(out: Tensor | None, rows: Tensor, *others: Any) -> tuple[Any, ...]:
    return rows, *_settings(*others), out


def _filtering(out: Tensor | None, logits: Tensor, *filters: Any) -> tuple[Any, ...]:
    return logits, _filters(*filters), out


def _scoring(logits: Tensor, tokens: Tensor, *filters: Any) -> tuple[Any, ...]:
    return logits, _filters(*filters), tokens


def _register(
    name: str,
    signature: str,
    regroup: Callable[..., tuple[Any, ...]],
    prepare: Callable[..., Launch],
    fake: Callable[..., Any],
) -> Callable[..., Any]:
    """`regroup` turns the operator's arguments into those of `prepare` and its launch."""

    def prepare_operator(*arguments: Any) -> Launch:
        run = prepare(*regroup(*arguments))
        return lambda *arguments: run(*regroup(*arguments))

    return _library.register(name, signature, prepare_operator, fake, numbers_vary=True)


def _register_with_out(
    name: str,
    signature: str,
    regroup: Callable[..., tuple[Any, ...]],
    prepare: Callable[..., Launch],
    new: Callable[..., Tensor],
) -> tuple[Any, Any]:
    """An operator that returns its result, and one that writes it to `out`."""

    def prepare_into(*arguments: Any) -> Launch:
        run = prepare(*arguments)

        def run_into(*arguments: Any) -> None:
            run(*arguments)

        return run_into

    into = f"(Tensor(a!) out, {signature}) -> ()"
    return (
        _register(name, f"({signature}) -> Tensor", functools.partial(regroup, None), prepare, new),
        _register(f"{name}_into", into, regroup, prepare_into, fake=lambda *_: None),
    )


sample = _register_with_out(
    "sample",
    f"Tensor logits, {_DRAW}, {_LOGIT_FILTERS}",
    _drawing,
    functools.partial(launch.prepare_sample, True),
    launch.new_tokens,
)
sample_from_probs = _register_with_out(
    "sample_from_probs",
    f"Tensor probs, {_DRAW}, {_FILTERS}",
    _drawing,
    functools.partial(launch.prepare_sample, False),
    launch.new_tokens,
)
filter_logits = _register_with_out(
    "filter_logits",
    f"Tensor logits, {_LOGIT_FILTERS}",
    _filtering,
    launch.prepare_filter,
    launch.new_filtered,
)
sample_with_logprobs = _register(
    "sample_with_logprobs",
    f"(Tensor logits, {_DRAW}, {_LOGIT_FILTERS}) -> (Tensor, Tensor, Tensor)",
    functools.partial(_drawing, None),
    launch.prepare_sample_with_logprobs,
    fake=lambda logits, *_: (launch.new_tokens(logits), *launch.new_logprobs(logits)),
)
logprobs = _register(
    "logprobs",
    f"(Tensor logits, Tensor tokens, {_LOGIT_FILTERS}) -> (Tensor, Tensor)",
    _scoring,
    launch.prepare_logprobs,
    fake=launch.new_logprobs,
)
renormalise = _library.register(
    "renormalise",
    "(Tensor(a!) rows, bool are_logarithms) -> ()",
    lambda *_: launch.renormalise,
    fake=lambda *_: None,
)
