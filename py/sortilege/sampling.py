"""Token sampling."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from sortilege import _sampling_calls as calls
from sortilege import _sampling_shards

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
        out: An int64 or int32 tensor of shape `[...]` to write the tokens to.

    Returns:
        int64 tokens of shape `[...]`, or else `out`.
    """
    if isinstance(logits, DTensor):
        return _sampling_shards.call(sample, locals())
    filters = temperature, top_k, top_p, min_p, order
    tokens: Tensor = calls.sample(logits, filters, (seed, offset, generator, invalid_token), out)
    return tokens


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
    filters, draw = (None, top_k, top_p, min_p, order), (seed, offset, generator, invalid_token)
    tokens: Tensor = calls.sample_from_probs(probs, filters, draw, out)
    return tokens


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
    filters = temperature, top_k, top_p, min_p, order
    draw = seed, offset, generator, invalid_token
    return SampleWithLogprobs(*calls.sample_with_logprobs(logits, filters, draw))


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
    return Logprobs(*calls.logprobs(logits, (temperature, top_k, top_p, min_p, order), tokens))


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
    filtered: Tensor = calls.filter_logits(logits, (temperature, top_k, top_p, min_p, order), out)
    return filtered
