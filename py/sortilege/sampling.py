"""Token sampling."""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.distributed.tensor import DTensor

from sortilege import _checks, _row_parameters, _sampling_ops, _sampling_shards
from sortilege import _sampling_launch as launch
from sortilege import _sampling_shortcut as shortcut

type Order = Literal["sequential", "joint", "min_p_first"]


class Logprobs(NamedTuple):
    """float32, with no gradient, and NaN for an invalid row or token."""

    logprob: Tensor
    """Under the distribution that is sampled: 0 in a greedy row, -inf outside the kept set."""
    raw_logprob: Tensor
    """Under the plain softmax of the logits."""


class SampleWithLogprobs(NamedTuple):
    """The drawn tokens, and their `Logprobs`."""

    token: Tensor
    logprob: Tensor
    raw_logprob: Tensor


def sample(
    logits: Tensor,
    *,
    temperature: Tensor | float | None = 1.0,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    order: Order = "sequential",
    seed: Tensor | int | None = None,
    offset: Tensor | int | None = None,
    generator: torch.Generator | None = None,
    invalid_token: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    """Draws one token from each row, from the softmax of the logits that the filters keep.

    The filters, `seed` and `offset` are each None, a number or a tensor on the device of `logits`.
    A tensor is 0-d, `[...]` or `[..., 1]`, and its axes of size 1 broadcast.

    Args:
        logits: `[..., V]` floats, for V from 1 to 2^24. A token at -inf is never drawn. A
            DTensor gives a DTensor that is sharded like its batch.
        temperature: Divides the logits. At 0, or in a tensor at 0 or less, only the first maximum
            is kept.
        top_k: Keeps exactly the k largest, with ties going to the lower index. Off at k <= 0 and
            at k >= V.
        top_p: In that same order, keeps each token whose predecessors have less than this share
            of the mass, and always the first. Off at 1 or more.
        min_p: Keeps the tokens with at least this share of the largest probability, and always
            the first. Off at 0 or less.
        order: Whose mass top-p measures: what top-k left ("sequential", as in Hugging Face), the
            whole row's ("joint", as in SGLang), or what min-p and top-k left ("min_p_first", as in
            vLLM).
        seed: Taken mod 2^64, and given together with `offset`. An int or a 0-d seed is shared by
            the rows, which still draw independently. With any other seed, a row's token depends
            on nothing but its own logits, filters, seed and offset.
        offset: Taken mod 2^64; add 1 for each step. Must be a tensor during CUDA graph capture.
        generator: The source of randomness when there is no seed, if not PyTorch's default one.
        invalid_token: The token of a row that has a NaN, a +inf, a NaN filter or only -inf.
        out: An int64 tensor of shape `[...]` to write the tokens to.

    Returns:
        int64 tokens of shape `[...]`.
    """
    if isinstance(logits, DTensor):
        return _sampling_shards.call(sample, locals())
    given = temperature, top_k, top_p, min_p, order
    if ready := shortcut.for_draw(logits, given, seed, offset, generator, invalid_token, out):
        return launch.sample(logits, True, *ready, out)

    _checks.check_rows("logits", logits)
    filters = _row_parameters.logit_filters(logits, *given)
    if out is not None:
        _checks.check_token_out(out, logits)
    draw = _row_parameters.draw(logits, seed, offset, generator, invalid_token)
    return _call(_sampling_ops.sample, logits, (*draw, *filters), out)


def sample_from_probs(
    probs: Tensor,
    *,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    order: Order = "sequential",
    seed: Tensor | int | None = None,
    offset: Tensor | int | None = None,
    generator: torch.Generator | None = None,
    invalid_token: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    """Draws one token from each row, in proportion to the probabilities that the filters keep.

    Rows need not sum to 1. One that has a NaN, an infinity, a negative probability, a NaN filter
    or no mass yields `invalid_token`. The other arguments and the result are those of `sample`.
    """
    if isinstance(probs, DTensor):
        return _sampling_shards.call(sample_from_probs, locals())
    given = None, top_k, top_p, min_p, order
    if ready := shortcut.for_draw(probs, given, seed, offset, generator, invalid_token, out):
        return launch.sample(probs, False, *ready, out)

    _checks.check_rows("probs", probs)
    filters = _row_parameters.filters(probs, top_k, top_p, min_p, order)
    if out is not None:
        _checks.check_token_out(out, probs)
    draw = _row_parameters.draw(probs, seed, offset, generator, invalid_token)
    return _call(_sampling_ops.sample_from_probs, probs, (*draw, *filters), out)


def sample_with_logprobs(
    logits: Tensor,
    *,
    temperature: Tensor | float | None = 1.0,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    order: Order = "sequential",
    seed: Tensor | int | None = None,
    offset: Tensor | int | None = None,
    generator: torch.Generator | None = None,
    invalid_token: int = -1,
) -> SampleWithLogprobs:
    """The tokens that `sample` draws from the same arguments, with their `logprobs`."""
    if isinstance(logits, DTensor):
        return _sampling_shards.call(sample_with_logprobs, locals())
    given = temperature, top_k, top_p, min_p, order
    if ready := shortcut.for_draw(logits, given, seed, offset, generator, invalid_token):
        return SampleWithLogprobs(*launch.sample_with_logprobs(logits, *ready))

    _checks.check_rows("logits", logits)
    filters = _row_parameters.logit_filters(logits, *given)
    draw = _row_parameters.draw(logits, seed, offset, generator, invalid_token)
    outputs = _sampling_ops.sample_with_logprobs(_as_matrix(logits), *draw, *filters)
    return SampleWithLogprobs(*[_as_batch(output, logits) for output in outputs])


def logprobs(
    logits: Tensor,
    tokens: Tensor,
    *,
    temperature: Tensor | float | None = 1.0,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    order: Order = "sequential",
) -> Logprobs:
    """Scores one token in each row, with the very bits that `sample_with_logprobs` gives it.

    `tokens` holds integers, in any shape that a filter may have. One outside the vocabulary gets
    NaN. The other arguments are those of `sample`.
    """
    if isinstance(logits, DTensor):
        return _sampling_shards.call(logprobs, locals())
    given = temperature, top_k, top_p, min_p, order
    if ready := shortcut.for_scoring(logits, given, tokens):
        return Logprobs(*launch.logprobs(logits, tokens, ready))

    _checks.check_rows("logits", logits)
    filters = _row_parameters.logit_filters(logits, *given)
    tokens = _row_parameters.per_row("tokens", tokens, logits, allow_floats=False)
    outputs = _sampling_ops.logprobs(_as_matrix(logits), tokens, *filters)
    return Logprobs(*[_as_batch(output, logits) for output in outputs])


def filter_logits(
    logits: Tensor,
    *,
    temperature: Tensor | float | None = 1.0,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    order: Order = "sequential",
    out: Tensor | None = None,
) -> Tensor:
    """The logits with -inf outside exactly the set that `sample` draws from.

    The kept logits are unchanged, so not divided by the temperature, and gradients flow to them.
    An invalid row is all NaN. `out` is like `logits`, and may be `logits`, but takes no gradient.
    The other arguments are those of `sample`.
    """
    if isinstance(logits, DTensor):
        return _sampling_shards.call(filter_logits, locals())
    given = temperature, top_k, top_p, min_p, order
    if ready := shortcut.for_filtering(logits, given, out):
        return launch.filter_logits(logits, ready, out)

    _checks.check_rows("logits", logits)
    filters = _row_parameters.logit_filters(logits, *given)
    if out is not None:
        _checks.check_out(out, logits.shape, logits.dtype, logits.device)
        if _needs_gradient(logits) or _needs_gradient(out):
            raise ValueError("out must be None when it or logits needs a gradient, got a tensor")
    if not _needs_gradient(logits):
        return _call(_sampling_ops.filter_logits, logits, filters, out)
    filtered = _call(_sampling_ops.filter_logits, logits.detach(), filters, None)
    return torch.where(filtered > -torch.inf, logits, filtered)


def _needs_gradient(tensor: Tensor) -> bool:
    if _checks.may_need_gradient(tensor):
        return True
    return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def _as_matrix(rows: Tensor) -> Tensor:
    return rows if rows.dim() == 2 else rows.reshape(-1, rows.shape[-1])


def _as_batch(output: Tensor, rows: Tensor) -> Tensor:
    """Gives the first axis of an operator's output the shape of the batch."""
    return output if rows.dim() == 2 else output.view(rows.shape[:-1] + output.shape[1:])


def _call(
    operators: tuple[Any, Any], rows: Tensor, arguments: tuple[Any, ...], out: Tensor | None
) -> Tensor:
    returning, into = operators
    matrix = _as_matrix(rows)
    if out is not None and rows.dim() == 2:
        into(out, matrix, *arguments)
    elif out is not None and out.is_contiguous():
        into(out.view(matrix.shape[:1] + out.shape[rows.dim() - 1 :]), matrix, *arguments)
    elif out is not None:
        out.copy_(_as_batch(returning(matrix, *arguments), rows))
    else:
        return _as_batch(returning(matrix, *arguments), rows)
    return out
