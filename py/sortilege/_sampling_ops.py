"""The sampler's PyTorch operators. They take a matrix of rows, and choose the path.

Saved `torch.export` programs refer to these operators and their arguments by name. So no name may
change, and a new argument needs a default.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sortilege import _checks, _kernels, _library, _paths
from sortilege._sampling_types import Draw, Filters, Scores
from sortilege.portable import sampling as portable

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


def _run(
    rows: Tensor,
    are_logits: bool,
    filters: Filters,
    draw: Draw | None = None,
    scores: Scores | None = None,
    filtered: Tensor | None = None,
) -> None:
    # This is checked at run time, so that it puts no bounds on a compiled program's shapes.
    count, vocabulary = rows.shape
    if vocabulary > _kernels.MAX_VOCABULARY or count > _kernels.MAX_ROWS:
        raise ValueError(
            f"{'logits' if are_logits else 'probs'} must have at most {_kernels.MAX_ROWS} rows of "
            f"{_kernels.MAX_VOCABULARY} tokens, got {count} of {vocabulary}"
        )
    if count == 0:
        return
    if _paths.has_kernel(rows, _paths.SAMPLING_DTYPES):
        rows = rows if rows.stride(1) == 1 else rows.contiguous()
        _kernels.run_sampler(rows, are_logits, filters, draw, scores, filtered)
    else:
        portable.run_sampler(rows, are_logits, filters, draw, scores, filtered)


def _draw(
    are_logits: bool,
    tokens: Tensor,
    rows: Tensor,
    seed: Tensor | None,
    seed_value: int,
    offset: Tensor | None,
    offset_value: int,
    invalid_token: int,
    *filters: Any,
    scores: Scores | None = None,
) -> Tensor:
    # This too is checked at run time, so that it holds when a compiled program is captured.
    if offset is None and rows.is_cuda and torch.cuda.is_current_stream_capturing():
        raise ValueError(
            "offset must be a tensor during CUDA graph capture, got an int, with which every "
            "replay would repeat the same draw"
        )
    draw = Draw(
        seed_value if seed is None else seed,
        offset_value if offset is None else offset,
        seed is None or seed.dim() == 0,
        invalid_token,
        tokens,
    )
    _run(rows, are_logits, _filters(*filters), draw, scores)
    return tokens


def _new_tokens(rows: Tensor, *_: Any) -> Tensor:
    return rows.new_empty(rows.shape[0], dtype=torch.int64)


def _new_logprobs(logits: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    logprobs = logits.new_empty(logits.shape[0], dtype=torch.float32)
    return logprobs, torch.empty_like(logprobs)


def _new_tokens_and_logprobs(logits: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    return _new_tokens(logits), *_new_logprobs(logits)


def _new_filtered(logits: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(logits, memory_format=torch.contiguous_format)


def _sample_with_logprobs(logits: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    tokens, logprobs, raw_logprobs = outputs = _new_tokens_and_logprobs(logits)
    _draw(True, tokens, logits, *arguments, scores=Scores(0, logprobs, raw_logprobs))
    return outputs


def _logprobs(logits: Tensor, tokens: Tensor, *filters: Any) -> tuple[Tensor, Tensor]:
    outputs = _new_logprobs(logits)
    _run(logits, True, _filters(*filters), scores=Scores(tokens, *outputs))
    return outputs


def _filter(filtered: Tensor, logits: Tensor, *filters: Any) -> Tensor:
    _run(logits, True, _filters(*filters), filtered=filtered)
    return filtered


def _needs_buffer_to_filter(out: Tensor, logits: Tensor, *filters: Any) -> bool:
    in_place = _checks.is_same_view(out, logits)
    return out.stride(1) != 1 or _checks.may_overlap(out, None if in_place else logits, *filters)


def _register_with_out(
    name: str,
    signature: str,
    fill: Callable[..., Tensor],
    new: Callable[..., Tensor],
    needs_buffer: Callable[..., bool],
) -> tuple[Any, Any]:
    """An operator that returns what `fill` writes, and one that writes it to `out`."""

    def run(*arguments: Any) -> Tensor:
        return fill(new(arguments[0]), *arguments)

    def run_into(out: Tensor, *arguments: Any) -> None:
        # One row's result must not land on what another row has yet to read.
        if needs_buffer(out, *arguments):
            out.copy_(run(*arguments))
        else:
            fill(out, *arguments)
            torch.autograd.graph.increment_version(out)

    return (
        _library.register(name, f"({signature}) -> Tensor", run, fake=new),
        _library.register(
            f"{name}_into", f"(Tensor(a!) out, {signature}) -> ()", run_into, fake=lambda *_: None
        ),
    )


sample = _register_with_out(
    "sample",
    f"Tensor logits, {_DRAW}, {_LOGIT_FILTERS}",
    functools.partial(_draw, True),
    _new_tokens,
    _checks.may_overlap,
)
sample_from_probs = _register_with_out(
    "sample_from_probs",
    f"Tensor probs, {_DRAW}, {_FILTERS}",
    functools.partial(_draw, False),
    _new_tokens,
    _checks.may_overlap,
)
filter_logits = _register_with_out(
    "filter_logits",
    f"Tensor logits, {_LOGIT_FILTERS}",
    _filter,
    _new_filtered,
    _needs_buffer_to_filter,
)
sample_with_logprobs = _library.register(
    "sample_with_logprobs",
    f"(Tensor logits, {_DRAW}, {_LOGIT_FILTERS}) -> (Tensor, Tensor, Tensor)",
    _sample_with_logprobs,
    fake=_new_tokens_and_logprobs,
)
logprobs = _library.register(
    "logprobs",
    f"(Tensor logits, Tensor tokens, {_LOGIT_FILTERS}) -> (Tensor, Tensor)",
    _logprobs,
    fake=_new_logprobs,
)
