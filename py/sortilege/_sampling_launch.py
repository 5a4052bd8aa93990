"""Runs the sampler on a matrix of rows with checked arguments, by the path that suits it."""

from typing import Any

import torch
from torch import Tensor

from sortilege import _allocation, _checks, _kernels, _paths
from sortilege._sampling_types import Draw, DrawSettings, FilterValues, Scores
from sortilege.portable import sampling as portable


def new_tokens(rows: Tensor, *_: Any) -> Tensor:
    return _allocation.empty(rows, ((rows.shape[0],), (1,), torch.int64))


def new_logprobs(logits: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    layout = (logits.shape[0],), (1,), torch.float32
    return _allocation.empty(logits, layout), _allocation.empty(logits, layout)


def new_filtered(logits: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(logits, memory_format=torch.contiguous_format)


def sample(
    rows: Tensor,
    are_logits: bool,
    filters: FilterValues,
    settings: DrawSettings,
    out: Tensor | None,
) -> Tensor:
    # One row's result must not land on what another row has yet to read.
    if out is None or _kernels.may_overlap(out, (rows, *filters, *settings)):
        tokens = new_tokens(rows)
    else:
        tokens = out
    _run(rows, are_logits, filters, _draw(rows, settings, tokens))
    return tokens if out is None else _deliver(tokens, out)


def sample_with_logprobs(
    logits: Tensor, filters: FilterValues, settings: DrawSettings
) -> tuple[Tensor, Tensor, Tensor]:
    tokens, scores = new_tokens(logits), new_logprobs(logits)
    _run(logits, True, filters, _draw(logits, settings, tokens), Scores(0, *scores))
    return tokens, *scores


def logprobs(logits: Tensor, tokens: Tensor, filters: FilterValues) -> tuple[Tensor, Tensor]:
    scores = new_logprobs(logits)
    _run(logits, True, filters, scores=Scores(tokens, *scores))
    return scores


def filter_logits(logits: Tensor, filters: FilterValues, out: Tensor | None) -> Tensor:
    if out is not None and _can_filter_into(out, logits, filters):
        filtered = out
    else:
        filtered = new_filtered(logits)
    _run(logits, True, filters, filtered=filtered)
    return filtered if out is None else _deliver(filtered, out)


def renormalise(rows: Tensor, are_logarithms: bool) -> None:
    """Turns filtered rows of any rank into probabilities, in place."""
    if _paths.has_kernel(rows, _paths.SAMPLING_DTYPES) and rows.is_contiguous() and rows.numel():
        _kernels.renormalise(rows.view(-1, rows.shape[-1]), are_logarithms)
    else:
        portable.renormalise(rows, are_logarithms)


def _can_filter_into(out: Tensor, logits: Tensor, filters: FilterValues) -> bool:
    others = filters if _checks.is_same_view(out, logits) else (logits, *filters)
    return out.stride(1) == 1 and not _kernels.may_overlap(out, others)


def _deliver(result: Tensor, out: Tensor) -> Tensor:
    if result is not out:
        return out.copy_(result)
    torch.autograd.graph.increment_version(out)
    return out


def _draw(rows: Tensor, settings: DrawSettings, tokens: Tensor) -> Draw:
    seed, offset, invalid_token = settings
    # This is checked at run time, so that it holds when a compiled program is captured.
    if isinstance(offset, int) and rows.is_cuda and torch.cuda.is_current_stream_capturing():
        raise ValueError(
            "offset must be a tensor during CUDA graph capture, got an int, with which every "
            "replay would repeat the same draw"
        )
    return Draw(seed, offset, isinstance(seed, int) or seed.dim() == 0, invalid_token, tokens)


def _run(
    rows: Tensor,
    are_logits: bool,
    filters: FilterValues,
    draw: Draw | None = None,
    scores: Scores | None = None,
    filtered: Tensor | None = None,
) -> None:
    # This too is checked at run time, so that it puts no bounds on a compiled program's shapes.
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
