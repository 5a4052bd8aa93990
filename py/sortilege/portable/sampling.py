"""The sampler in plain PyTorch, with no host synchronisation.

It masks the tokens that the filters drop, and inverts the cumulative distribution of the rest.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from sortilege._sampling_types import Draw, Filters, FilterValues, Scores
from sortilege.portable import philox
from sortilege.portable.filtering import FilteredRows, per_row

# Rows are taken about this many elements at a time, which bounds the temporaries.
_CHUNK_ELEMENTS = 2**22


def run_sampler(
    rows: Tensor,
    are_logits: bool,
    filters: FilterValues,
    draw: Draw | None,
    scores: Scores | None,
    filtered: Tensor | None,
) -> None:
    """The arguments are those of the kernel."""
    if draw is not None:
        streams = torch.arange(len(rows), device=rows.device)[:, None] * draw.seed_is_shared
        uniforms = philox.uniform(per_row(draw.seed, rows), per_row(draw.offset, rows), streams)

    for chunk in _chunks(rows):
        kept = FilteredRows(rows[chunk], are_logits, _filters_of(chunk, filters))
        if draw is not None:
            tokens = kept.columns.gather(1, invert_distribution(kept.masses, uniforms[chunk]))
            draw.tokens[chunk] = tokens.where(kept.valid, draw.invalid_token)[:, 0]
        if scores is not None:
            tokens = tokens if draw is not None else per_row(scores.tokens, rows)[chunk]
            scores.logprobs[chunk], scores.raw_logprobs[chunk] = kept.logprobs(tokens)
        if filtered is not None:
            filtered[chunk] = kept.logits()


def _chunks(rows: Tensor) -> Iterator[slice]:
    step = max(1, _CHUNK_ELEMENTS // rows.shape[1])
    return (slice(start, start + step) for start in range(0, len(rows), step))


def _filters_of(chunk: slice, filters: FilterValues) -> Filters:
    return Filters._make(
        value[chunk] if isinstance(value, Tensor) and value.dim() else value for value in filters
    )


def invert_distribution(masses: Tensor, uniforms: Tensor) -> Tensor:
    """The column at which each row's running mass passes its uniform."""
    running = masses.cumsum(1)
    total = running[:, -1:]
    target = torch.minimum((uniforms * total).long(), total - 1)
    # The masses of an invalid row are meaningless, and may lead past its end.
    return torch.searchsorted(running, target, right=True).clamp_(max=masses.shape[1] - 1)


def renormalise(rows: Tensor, are_logarithms: bool) -> None:
    weights = rows.exp_() if are_logarithms else rows.clamp_(min=0)
    weights.div_(weights.sum(-1, keepdim=True, dtype=torch.float64))
