"""Checks a call of the sampler, and takes it to a launch or else through an operator."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sortilege import _checks, _row_parameters
from sortilege import _sampling_launch as launch
from sortilege import _sampling_ops as ops
from sortilege._repeats import Launch, checked_once
from sortilege._sampling_types import DrawSettings, FilterSettings


def _check_draw(
    name: str, rows: Tensor, filters: FilterSettings, draw: DrawSettings, out: Tensor | None = None
) -> tuple[Any, ...]:
    _checks.check_rows(name, rows)
    filters, draw = _row_parameters.filters(rows, filters), _row_parameters.draw(rows, draw)
    if out is not None:
        _row_parameters.check_token_out(out, rows, draw[-1])
    return rows, filters, draw, out


def _check_scoring(logits: Tensor, filters: FilterSettings, tokens: Tensor) -> tuple[Any, ...]:
    _checks.check_rows("logits", logits)
    filters = _row_parameters.filters(logits, filters)
    return logits, filters, _row_parameters.per_row("tokens", tokens, logits, allow_floats=False)


def _check_filter(logits: Tensor, filters: FilterSettings, out: Tensor | None) -> tuple[Any, ...]:
    _checks.check_rows("logits", logits)
    filters = _row_parameters.filters(logits, filters)
    if out is not None:
        _checks.check_out(out, logits.shape, logits.dtype, logits.device)
        if _needs_gradient(logits) or _needs_gradient(out):
            raise ValueError("out must be None when it or logits needs a gradient, got a tensor")
    return logits, filters, out


def _needs_gradient(tensor: Tensor) -> bool:
    if _checks.may_need_gradient(tensor):
        return True
    return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def _sample(
    are_logits: bool, rows: Tensor, filters: FilterSettings, draw: DrawSettings, out: Tensor | None
) -> Tensor:
    arguments = *ops.draw_arguments(rows, draw), *ops.filter_arguments(filters, are_logits)
    return _call(ops.sample if are_logits else ops.sample_from_probs, rows, arguments, out)


def _sample_with_logprobs(
    logits: Tensor, filters: FilterSettings, draw: DrawSettings, _: None
) -> list[Tensor]:
    arguments = *ops.draw_arguments(logits, draw), *ops.filter_arguments(filters)
    outputs = ops.sample_with_logprobs(launch.as_matrix(logits), *arguments)
    return [_as_batch(output, logits) for output in outputs]


def _logprobs(logits: Tensor, filters: FilterSettings, tokens: Tensor) -> list[Tensor]:
    outputs = ops.logprobs(logits, tokens, *ops.filter_arguments(filters))
    return [_as_batch(output, logits) for output in outputs]


def _filter_logits(logits: Tensor, filters: FilterSettings, out: Tensor | None) -> Tensor:
    arguments = ops.filter_arguments(filters)
    if not _needs_gradient(logits):
        return _call(ops.filter_logits, logits, arguments, out)
    filtered = _call(ops.filter_logits, logits.detach(), arguments, None)
    return torch.where(filtered > -torch.inf, logits, filtered)


def _as_batch(output: Tensor, rows: Tensor) -> Tensor:
    """Gives the first axis of an operator's output the shape of the batch."""
    return output if rows.dim() == 2 else output.view(rows.shape[:-1] + output.shape[1:])


def _call(
    operators: tuple[Any, Any], rows: Tensor, arguments: tuple[Any, ...], out: Tensor | None
) -> Tensor:
    returning, into = operators
    matrix = launch.as_matrix(rows)
    if out is not None and rows.dim() == 2:
        into(out, matrix, *arguments)
    elif out is not None and out.is_contiguous():
        into(out.view(matrix.shape[:1] + out.shape[rows.dim() - 1 :]), matrix, *arguments)
    elif out is not None:
        out.copy_(_as_batch(returning(matrix, *arguments), rows))
    else:
        return _as_batch(returning(matrix, *arguments), rows)
    return out


def _function(
    check: Callable[..., tuple[Any, ...]],
    prepare: Callable[..., Launch],
    call_operator: Callable[..., Any],
) -> Callable[..., Any]:
    def prepare_for_matrix(rows: Tensor, *others: Any) -> Launch | None:
        return prepare(rows, *others) if rows.dim() == 2 else None

    return checked_once(check, prepare_for_matrix, call_operator, numbers_vary=True)


def _drawing_from(name: str) -> Callable[..., Any]:
    return _function(
        functools.partial(_check_draw, name),
        functools.partial(launch.prepare_sample, name == "logits"),
        functools.partial(_sample, name == "logits"),
    )


sample = _drawing_from("logits")
sample_from_probs = _drawing_from("probs")
sample_with_logprobs = _function(
    functools.partial(_check_draw, "logits"),
    launch.prepare_sample_with_logprobs,
    _sample_with_logprobs,
)
logprobs = _function(_check_scoring, launch.prepare_logprobs, _logprobs)
filter_logits = _function(_check_filter, launch.prepare_filter, _filter_logits)
