"""Top-k sampling by inverting the cumulative distribution, with no host synchronisation."""

import torch
from torch import Tensor

from sortilege.portable import philox

# Rows are taken about this many elements at a time, which bounds the temporaries.
_CHUNK_ELEMENTS = 2**22


def sample_from_probs(
    probs: Tensor,
    top_k: Tensor | int,
    seed: Tensor | int,
    offset: Tensor | int,
    seed_is_shared: bool,
    invalid_token: int,
    tokens: Tensor,
) -> None:
    """Fills `tokens`. The arguments are those of the kernel."""
    rows, vocabulary = probs.shape
    streams = torch.arange(rows, device=probs.device)[:, None] * seed_is_shared
    uniforms = philox.uniform(
        _per_row(seed, tokens).long(), _per_row(offset, tokens).long(), streams
    )

    k = _per_row(top_k, tokens).double()
    filtered = (k > 0) & (k < vocabulary)
    # The host does not read a tensor of k, so then it tries both ways, and ranks whole rows.
    k_is_known = not isinstance(top_k, Tensor)
    ranks = vocabulary if isinstance(top_k, Tensor) else top_k * (0 < top_k < vocabulary)

    step = max(1, _CHUNK_ELEMENTS // vocabulary)
    for start in range(0, rows, step):
        chunk = slice(start, start + step)
        weights = probs[chunk].detach().contiguous()
        top = weights.amax(1, keepdim=True)
        drawn = tokens.new_zeros(top.shape)
        if not (k_is_known and ranks):
            drawn = invert_distribution(weights.double() / top, uniforms[chunk], vocabulary)
        if ranks:
            order = _largest_first(weights, ranks)
            kept = torch.arange(ranks, device=probs.device) < k[chunk]
            ranked = weights.gather(1, order).double() / top * kept
            rank = invert_distribution(ranked, uniforms[chunk], vocabulary)
            drawn = torch.where(filtered[chunk], order.gather(1, rank), drawn)
        valid = (
            (weights.amin(1, keepdim=True) >= 0) & (top > 0) & top.isfinite() & ~k[chunk].isnan()
        )
        tokens[chunk] = torch.where(valid, drawn, invalid_token)[:, 0]


def _per_row(value: Tensor | int, like: Tensor) -> Tensor:
    """As a column."""
    values = value.expand_as(like) if isinstance(value, Tensor) else torch.full_like(like, value)
    return values[:, None]


def _largest_first(weights: Tensor, count: int) -> Tensor:
    """The indices of each row's `count` largest weights, with ties in the order of the row."""
    vocabulary = weights.shape[1]
    if count == vocabulary or weights.dtype == torch.float64:
        return weights.argsort(dim=1, descending=True, stable=True)[:, :count]
    # topk is much faster but not stable. The bits of a weight, less its index, have no ties.
    bits = weights.float().abs().view(torch.int32)
    positions = torch.arange(vocabulary, device=weights.device)
    return torch.add(-positions, bits, alpha=vocabulary).topk(count).indices


def invert_distribution(weights: Tensor, uniforms: Tensor, vocabulary: int) -> Tensor:
    """The column at which each row's running mass passes its uniform. Weights are in [0, 1]."""
    # Integer masses add up alike in any order, so no device or batch size changes a running sum.
    unit = 2.0 ** (62 - (vocabulary - 1).bit_length())
    running = (weights * unit).round_().long().cumsum(1)
    total = running[:, -1:]
    target = torch.minimum((uniforms * total).long(), total - 1)
    # The masses of an invalid row are meaningless, and may lead past its end.
    return torch.searchsorted(running, target, right=True).clamp_(max=weights.shape[1] - 1)
