"""Token sampling."""

import torch
from torch import Tensor

from sortilege import _checks, _row_parameters, _sampling_ops

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def sample_from_probs(
    probs: Tensor,
    *,
    top_k: Tensor | int | None = None,
    seed: Tensor | int | None = None,
    offset: Tensor | int | None = None,
    generator: torch.Generator | None = None,
    invalid_token: int = -1,
    out: Tensor | None = None,
) -> Tensor:
    """Draws one token from each row, in proportion to the probabilities that top-k keeps.

    `top_k`, `seed` and `offset` are each a number or a tensor on the device of `probs`. A tensor
    is 0-d, `[...]` or `[..., 1]`, and its axes of size 1 broadcast.

    Args:
        probs: `[..., V]` floats, for V from 1 to 2^24. Rows need not sum to 1.
        top_k: Keeps exactly the k largest, with ties going to the lower index. None, k <= 0 and
            k >= V keep everything.
        seed: Taken mod 2^64, and given together with `offset`. An int or a 0-d seed is shared by
            the rows, which still draw independently. With any other seed, a row's token depends
            on nothing but its own probabilities, k, seed and offset.
        offset: Taken mod 2^64; add 1 for each step. Must be a tensor during CUDA graph capture.
        generator: The source of randomness when there is no seed, if not PyTorch's default one.
        invalid_token: The token of a row that has a NaN, an infinity, a negative probability, a
            NaN k or no mass.
        out: An int64 tensor of shape `[...]` to write the tokens to.

    Returns:
        int64 tokens of shape `[...]`.
    """
    _check_probs(probs)
    if out is not None:
        _checks.check_out(out, probs.shape[:-1], torch.int64, probs.device)
    invalid_token = _checks.as_integer("invalid_token", invalid_token)
    if not _checks.INT64_MIN <= invalid_token <= _checks.INT64_MAX:
        raise ValueError(f"invalid_token must fit int64, got {invalid_token}")
    k = _row_parameters.top_k(top_k, probs)
    seeds, offsets = _row_parameters.seed_and_offset(seed, offset, generator, probs)

    is_matrix = probs.dim() == 2
    rows = probs if is_matrix else probs.reshape(-1, probs.shape[-1])
    arguments = (rows, *k, *seeds, *offsets, invalid_token)
    if out is not None and (is_matrix or out.is_contiguous()):
        _sampling_ops.sample_from_probs_into(out if is_matrix else out.view(-1), *arguments)
        return out
    tokens: Tensor = _sampling_ops.sample_from_probs(*arguments)
    tokens = tokens if is_matrix else tokens.view(probs.shape[:-1])
    return tokens if out is None else out.copy_(tokens)


def _check_probs(probs: Tensor) -> None:
    _checks.check_tensor("probs", probs)
    if probs.dtype not in _DTYPES:
        raise TypeError(f"probs must be float32, float16, bfloat16 or float64, got {probs.dtype}")
    if probs.dim() == 0 or probs.shape[-1] == 0:
        raise ValueError(f"probs must have shape [..., V] with V >= 1, got {list(probs.shape)}")
