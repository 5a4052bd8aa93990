"""The functions of `flashinfer.sampling` 0.7.8 that vLLM and SGLang call, on Sortilege's sampler.

Names, signatures and dtypes are FlashInfer's, and FlashInfer itself is not needed. Every call is
deterministic and exact for any k, so `deterministic`, `is_deterministic` and `top_k_max` change
nothing. docs/integrations.md lists what differs.
"""

import importlib

import torch
from torch import Tensor

import sortilege as sl
from sortilege import _checks, _sampling_ops
from sortilege.integrations._flashinfer_draw import Draw, Score, Settings

__all__ = [
    "min_p_sampling_from_probs",
    "sampling_from_logits",
    "sampling_from_probs",
    "top_k_mask_logits",
    "top_k_renorm_probs",
    "top_k_sampling_from_probs",
    "top_k_top_p_sampling_from_logits",
    "top_k_top_p_sampling_from_probs",
    "top_p_renorm_probs",
    "top_p_sampling_from_probs",
]

type Word = Tensor | int | None
type Samples = Tensor | tuple[Tensor, ...]

_ORDERS = {"top_k_first": "sequential", "joint": "joint"}


def install() -> None:
    """Puts these functions in place of FlashInfer's own, for all who look them up from now on."""
    theirs = importlib.import_module("flashinfer.sampling")
    for name in __all__:
        setattr(theirs, name, globals()[name])


def sampling_from_probs(
    probs: Tensor,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws a token from each row, or from each row that `indices` names."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    return draw.from_probs(probs, {}, return_valid)


def top_k_sampling_from_probs(
    probs: Tensor,
    top_k: Tensor | int,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from the k likeliest tokens."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    return draw.from_probs(probs, {"top_k": top_k}, return_valid)


def top_p_sampling_from_probs(
    probs: Tensor,
    top_p: Tensor | float,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from the fewest tokens that have a share `top_p` of the mass."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    return draw.from_probs(probs, {"top_p": top_p}, return_valid)


def min_p_sampling_from_probs(
    probs: Tensor,
    min_p: Tensor | float,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from the tokens with at least `min_p` times the largest probability."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    return draw.from_probs(probs, {"min_p": min_p}, return_valid)


def top_k_top_p_sampling_from_probs(
    probs: Tensor,
    top_k: Tensor | int,
    top_p: Tensor | float,
    indices: Tensor | None = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    return_valid: bool = False,
    top_k_max: int | None = None,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from what both filters keep. Top-p measures what top-k left, or with "joint" all."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    return draw.from_probs(probs, _both_filters(top_k, top_p, filter_apply_order), return_valid)


def sampling_from_logits(
    logits: Tensor,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    *,
    batch_invariant: bool = False,
    temperature: Tensor | float | None = None,
    return_logprob: bool = False,
    out: Tensor | None = None,
    logprob_out: Tensor | None = None,
) -> Samples:
    """Draws from the softmax. The log-probability is at the given temperature."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    scores = _wanted({}, return_logprob, "logprob_out", logprob_out)
    return draw.from_logits(logits, {}, temperature, scores)


def top_k_top_p_sampling_from_logits(
    logits: Tensor,
    top_k: Tensor | int,
    top_p: Tensor | float,
    indices: Tensor | None = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Word = None,
    offset: Word = None,
    top_k_max: int | None = None,
    *,
    batch_invariant: bool = False,
    temperature: Tensor | float | None = None,
    return_logprob: bool = False,
    return_kept_logprob: bool = False,
    out: Tensor | None = None,
    logprob_out: Tensor | None = None,
    kept_logprob_out: Tensor | None = None,
) -> Samples:
    """As from probabilities. One log-probability is among all tokens, and one among the kept."""
    draw = Draw(indices, generator, check_nan, seed, offset, batch_invariant, out)
    filters = _both_filters(top_k, top_p, filter_apply_order)
    scores = _wanted({}, return_logprob, "logprob_out", logprob_out)
    scores += _wanted(filters, return_kept_logprob, "kept_logprob_out", kept_logprob_out)
    return draw.from_logits(logits, filters, temperature, scores)


def top_k_mask_logits(logits: Tensor, top_k: Tensor | int) -> Tensor:
    """The logits, with -inf outside the k largest."""
    return sl.filter_logits(logits, top_k=top_k)


@torch.no_grad()
def top_k_renorm_probs(
    probs: Tensor, top_k: Tensor | int, is_deterministic: bool = False
) -> Tensor:
    """The k largest probabilities scaled to sum to 1, and zeros for the others."""
    _checks.check_rows("probs", probs)
    # Only their order matters, and logarithms would round close ones together.
    kept = sl.filter_logits(probs, top_k=top_k)
    _sampling_ops.renormalise(kept, False)
    return kept


@torch.no_grad()
def top_p_renorm_probs(
    probs: Tensor, top_p: Tensor | float, is_deterministic: bool = False
) -> Tensor:
    """The probabilities that top-p keeps scaled to sum to 1, and zeros for the others."""
    _checks.check_rows("probs", probs)
    kept = probs.float().log()
    _sampling_ops.renormalise(sl.filter_logits(kept, top_p=top_p, out=kept), True)
    return kept


def _wanted(filters: Settings, is_returned: bool, name: str, out: Tensor | None) -> list[Score]:
    return [(filters, name, out)] if is_returned or out is not None else []


def _both_filters(top_k: Tensor | int, top_p: Tensor | float, order: str) -> Settings:
    if not isinstance(order, str) or order not in _ORDERS:
        raise ValueError(f"filter_apply_order must be one of {list(_ORDERS)}, got {order!r}")
    return {"top_k": top_k, "top_p": top_p, "order": _ORDERS[order]}
