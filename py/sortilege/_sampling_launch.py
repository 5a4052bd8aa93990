"""Prepares launches of the sampler on a matrix of rows, by the path that suits it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sortilege import _allocation, _checks, _kernels, _paths, _row_parameters
from sortilege._repeats import Launch
from sortilege._sampling_types import OFF, ORDERS, Draw, DrawSettings, FilterSettings, Scores
from sortilege.portable import sampling as portable

# Takes the rows and their filters, and fills what it is given of a draw, scores and filtered rows.
type Sampler = Callable[[Tensor, FilterSettings, Draw | None, Scores | None, Tensor | None], None]

# A shorter sequence is sooner copied, with the rest of its batch, than given a launch of its own.
_LONG_SEQUENCE_BYTES = 2**24


def as_matrix(rows: Tensor) -> Tensor:
    return rows if rows.dim() == 2 else rows.reshape(-1, rows.shape[-1])


def _count_rows(rows: Tensor) -> int:
    return math.prod(rows.shape[:-1])


def new_tokens(rows: Tensor, *_: Any) -> Tensor:
    return rows.new_empty(rows.shape[0], dtype=torch.int64)


def new_logprobs(logits: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    logprobs = logits.new_empty(_count_rows(logits), dtype=torch.float32)
    return logprobs, torch.empty_like(logprobs)


def new_filtered(logits: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(logits, memory_format=torch.contiguous_format)


def prepare_sample(
    are_logits: bool,
    rows: Tensor,
    _filters: FilterSettings,
    _draw_settings: DrawSettings,
    out: Tensor | None,
) -> Launch:
    run = _sampler(rows, are_logits)

    def sample_into(
        rows: Tensor, filters: FilterSettings, settings: DrawSettings, out: Tensor
    ) -> Tensor:
        # One row's result must not land on what another row has yet to read.
        overlaps = _kernels.may_overlap(out, (rows, *filters, *settings))
        tokens = new_tokens(rows) if overlaps else out
        run(rows, filters, _draw(rows, settings, tokens), None, None)
        return _deliver(tokens, out)

    if out is not None:
        return sample_into
    new = _allocation.allocator(new_tokens(rows))

    def sample_anew(
        rows: Tensor, filters: FilterSettings, settings: DrawSettings, _: None
    ) -> Tensor:
        tokens = new()
        run(rows, filters, _draw(rows, settings, tokens), None, None)
        return tokens

    return sample_anew


def prepare_sample_with_logprobs(logits: Tensor, *_: object) -> Launch:
    run = _sampler(logits, True)
    new = _allocation.allocator(new_tokens(logits))
    new_scores = _allocation.allocator(new_logprobs(logits)[0])

    def sample(
        logits: Tensor, filters: FilterSettings, settings: DrawSettings, *_: object
    ) -> tuple[Tensor, Tensor, Tensor]:
        tokens, logprobs, raw_logprobs = new(), new_scores(), new_scores()
        scores = Scores(0, logprobs, raw_logprobs)
        run(logits, filters, _draw(logits, settings, tokens), scores, None)
        return tokens, logprobs, raw_logprobs

    return sample


def prepare_logprobs(logits: Tensor, *_: object) -> Launch:
    """The logits may have any batch shape, but the other arguments and the results are flat."""
    if _has_long_sequences_apart(logits):
        return functools.partial(_score_each_sequence, prepare_logprobs(logits[0]))
    run = _sampler(logits, True)
    new_scores = _allocation.allocator(new_logprobs(logits)[0])

    def score(logits: Tensor, filters: FilterSettings, tokens: Tensor) -> tuple[Tensor, Tensor]:
        logprobs, raw_logprobs = new_scores(), new_scores()
        run(as_matrix(logits), filters, None, Scores(tokens, logprobs, raw_logprobs), None)
        return logprobs, raw_logprobs

    return score


def _has_long_sequences_apart(logits: Tensor) -> bool:
    """As `logits[:, :-1]` has, which only a copy would make a matrix of."""
    axes = range(logits.dim() - 2)
    if all(logits.stride(i) == logits.shape[i + 1] * logits.stride(i + 1) for i in axes):
        return False
    return len(logits) != 0 and logits[0].nbytes >= _LONG_SEQUENCE_BYTES


def _score_each_sequence(
    score: Launch, logits: Tensor, filters: FilterSettings, tokens: Tensor
) -> tuple[Tensor, Tensor]:
    def shares(value: Any) -> Any:
        is_per_row = isinstance(value, Tensor) and value.dim() != 0
        return value.chunk(len(logits)) if is_per_row else [value] * len(logits)

    own_filters = zip(*map(shares, filters), strict=True)
    logprobs, raw_logprobs = zip(*map(score, logits, own_filters, shares(tokens)), strict=True)
    return torch.cat(logprobs), torch.cat(raw_logprobs)


def prepare_filter(logits: Tensor, _: FilterSettings, out: Tensor | None) -> Launch:
    run = _sampler(logits, True)

    def filter_into(logits: Tensor, filters: FilterSettings, out: Tensor) -> Tensor:
        filtered = out if _can_filter_into(out, logits, filters) else new_filtered(logits)
        run(logits, filters, None, None, filtered)
        return _deliver(filtered, out)

    if out is not None:
        return filter_into
    new = _allocation.allocator(new_filtered(logits))

    def filter_anew(logits: Tensor, filters: FilterSettings, _: None) -> Tensor:
        filtered = new()
        run(logits, filters, None, None, filtered)
        return filtered

    return filter_anew


def renormalise(rows: Tensor, are_logarithms: bool) -> None:
    """Turns filtered rows of any rank into probabilities, in place."""
    if _paths.has_kernel(rows, _paths.SAMPLING_DTYPES) and rows.is_contiguous() and rows.numel():
        _kernels.renormalise(rows.view(-1, rows.shape[-1]), are_logarithms)
    else:
        portable.renormalise(rows, are_logarithms)


def _can_filter_into(out: Tensor, logits: Tensor, filters: FilterSettings) -> bool:
    others = filters if _checks.is_same_view(out, logits) else (logits, *filters)
    return out.stride(1) == 1 and not _kernels.may_overlap(out, others)


def _deliver(result: Tensor, out: Tensor) -> Tensor:
    if result is not out:
        return out.copy_(result)
    torch.autograd.graph.increment_version(out)
    return out


def _draw(rows: Tensor, settings: DrawSettings, tokens: Tensor) -> Draw:
    seed, offset = _row_parameters.seed_and_offset(rows, settings)
    # This is checked at run time, so that it holds when a compiled program is captured.
    if isinstance(offset, int) and rows.is_cuda and torch.cuda.is_current_stream_capturing():
        raise ValueError(
            "offset must be a tensor during CUDA graph capture, got an int, with which every "
            "replay would repeat the same draw"
        )
    return Draw(seed, offset, isinstance(seed, int) or seed.dim() == 0, settings[-1], tokens)


def _sampler(rows: Tensor, are_logits: bool) -> Sampler:
    run = _path_for(rows, are_logits)

    def sampler(
        rows: Tensor,
        filters: FilterSettings,
        draw: Draw | None,
        scores: Scores | None,
        filtered: Tensor | None,
    ) -> None:
        temperature, top_k, top_p, min_p, order = filters
        values = (
            OFF.temperature if temperature is None else temperature,
            OFF.top_k if top_k is None else top_k,
            OFF.top_p if top_p is None else top_p,
            OFF.min_p if min_p is None else min_p,
            ORDERS.index(order),
        )
        run(rows, are_logits, values, draw, scores, filtered)

    return sampler


def _path_for(rows: Tensor, are_logits: bool) -> Callable[..., None]:
    # This too is checked at run time, so that it puts no bounds on a compiled program's shapes.
    count, vocabulary = _count_rows(rows), rows.shape[-1]
    if vocabulary > _kernels.MAX_VOCABULARY or count > _kernels.MAX_ROWS:
        raise ValueError(
            f"{'logits' if are_logits else 'probs'} must have at most {_kernels.MAX_ROWS} rows of "
            f"{_kernels.MAX_VOCABULARY} tokens, got {count} of {vocabulary}"
        )
    if count == 0:
        return lambda *_: None
    has_kernel = _paths.has_kernel(rows, _paths.SAMPLING_DTYPES)
    return _kernels.run_sampler if has_kernel else portable.run_sampler
