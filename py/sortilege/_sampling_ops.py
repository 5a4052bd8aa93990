"""The sampler's PyTorch operators. They take a matrix of rows.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from sortilege import _library
from sortilege import _sampling_launch as launch
from sortilege._sampling_types import DrawSettings, Filters

_DRAW = "Tensor? seed, SymInt seed_value, Tensor? offset, SymInt offset_value, SymInt invalid_token"
_FILTERS = (
    "Tensor? top_k, SymInt top_k_value, Tensor? top_p=None, float top_p_value=1.0, "
    "Tensor? min_p=None, float min_p_value=0.0, int order=0"
)
_LOGIT_FILTERS = f"{_FILTERS}, Tensor? temperature=None, float temperature_value=1.0"


def _filters(
    top_k: Tensor | None,
    top_k_value: int,
    top_p: Tensor | None = None,
    top_p_value: float = 1.0,
    min_p: Tensor | None = None,
    min_p_value: float = 0.0,
    order: int = 0,
    temperature: Tensor | None = None,
    temperature_value: float = 1.0,
) -> Filters:
    return Filters(
        temperature_value if temperature is None else temperature,
        top_k_value if top_k is None else top_k,
        top_p_value if top_p is None else top_p,
        min_p_value if min_p is None else min_p,
        order,
    )


def _settings(
    seed: Tensor | None,
    seed_value: int,
    offset: Tensor | None,
    offset_value: int,
    invalid_token: int,
    *filters: Any,
) -> tuple[Filters, DrawSettings]:
    return _filters(*filters), (
        seed_value if seed is None else seed,
        offset_value if offset is None else offset,
        invalid_token,
    )


def _sample(are_logits: bool, out: Tensor | None, rows: Tensor, *arguments: Any) -> Tensor:
    return launch.sample(rows, are_logits, *_settings(*arguments), out)


def _sample_with_logprobs(logits: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    return launch.sample_with_logprobs(logits, *_settings(*arguments))


def _logprobs(logits: Tensor, tokens: Tensor, *filters: Any) -> tuple[Tensor, Tensor]:
    return launch.logprobs(logits, tokens, _filters(*filters))


def _filter_logits(out: Tensor | None, logits: Tensor, *filters: Any) -> Tensor:
    return launch.filter_logits(logits, _filters(*filters), out)


def _register_with_out(
    name: str, signature: str, run: Callable[..., Tensor], new: Callable[..., Tensor]
) -> tuple[Any, Any]:
    """An operator that returns its result, and one that writes it to `out`."""

    def run_into(*arguments: Any) -> None:
        run(*arguments)

    return (
        _library.register(name, f"({signature}) -> Tensor", functools.partial(run, None), fake=new),
        _library.register(
            f"{name}_into", f"(Tensor(a!) out, {signature}) -> ()", run_into, fake=lambda *_: None
        ),
    )


sample = _register_with_out(
    "sample",
    f"Tensor logits, {_DRAW}, {_LOGIT_FILTERS}",
    functools.partial(_sample, True),
    launch.new_tokens,
)
sample_from_probs = _register_with_out(
    "sample_from_probs",
    f"Tensor probs, {_DRAW}, {_FILTERS}",
    functools.partial(_sample, False),
    launch.new_tokens,
)
filter_logits = _register_with_out(
    "filter_logits", f"Tensor logits, {_LOGIT_FILTERS}", _filter_logits, launch.new_filtered
)
sample_with_logprobs = _library.register(
    "sample_with_logprobs",
    f"(Tensor logits, {_DRAW}, {_LOGIT_FILTERS}) -> (Tensor, Tensor, Tensor)",
    _sample_with_logprobs,
    fake=lambda logits, *_: (launch.new_tokens(logits), *launch.new_logprobs(logits)),
)
logprobs = _library.register(
    "logprobs",
    f"(Tensor logits, Tensor tokens, {_LOGIT_FILTERS}) -> (Tensor, Tensor)",
    _logprobs,
    fake=launch.new_logprobs,
)
renormalise = _library.register(
    "renormalise",
    "(Tensor(a!) rows, bool are_logarithms) -> ()",
    launch.renormalise,
    fake=lambda *_: None,
)
