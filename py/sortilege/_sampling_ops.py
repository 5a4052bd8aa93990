"""The sampler's PyTorch operators. They take a matrix of rows, and choose the path."""

from typing import Any

import torch
from torch import Tensor

from sortilege import _checks, _kernels, _library, _paths
from sortilege.portable import sampling as portable

_ARGUMENTS = (
    "Tensor probs, Tensor? top_k, SymInt top_k_value, Tensor? seed, SymInt seed_value, "
    "Tensor? offset, SymInt offset_value, SymInt invalid_token"
)


def _sample(
    tokens: Tensor,
    probs: Tensor,
    top_k: Tensor | None,
    top_k_value: int,
    seed: Tensor | None,
    seed_value: int,
    offset: Tensor | None,
    offset_value: int,
    invalid_token: int,
) -> Tensor:
    # These checks are made at run time, so that they put no bounds on a compiled program's shapes
    # and still hold when it is captured.
    rows, vocabulary = probs.shape
    if vocabulary > _kernels.MAX_VOCABULARY or rows > _kernels.MAX_ROWS:
        raise ValueError(
            f"probs must have at most {_kernels.MAX_ROWS} rows of {_kernels.MAX_VOCABULARY} "
            f"tokens, got {rows} of {vocabulary}"
        )
    if offset is None and probs.is_cuda and torch.cuda.is_current_stream_capturing():
        raise ValueError(
            "offset must be a tensor during CUDA graph capture, got an int, with which every "
            "replay would repeat the same draw"
        )

    if rows > 0:
        run = portable.sample_from_probs
        if _paths.has_kernel(probs):
            run = _kernels.sample_from_probs
            probs = probs if probs.stride(1) == 1 else probs.contiguous()
        run(
            probs,
            top_k_value if top_k is None else top_k,
            seed_value if seed is None else seed,
            offset_value if offset is None else offset,
            seed is None or seed.dim() == 0,
            invalid_token,
            tokens,
        )
    return tokens


def _new_tokens(probs: Tensor, *_: Any) -> Tensor:
    return probs.new_empty(probs.shape[0], dtype=torch.int64)


def _sample_new(*arguments: Any) -> Tensor:
    return _sample(_new_tokens(arguments[0]), *arguments)


def _sample_into(out: Tensor, *arguments: Any) -> None:
    # One row's token must not land on what another row has yet to read.
    if any(isinstance(given, Tensor) and _checks.may_overlap(out, given) for given in arguments):
        out.copy_(_sample_new(*arguments))
    else:
        _sample(out, *arguments)
        torch.autograd.graph.increment_version(out)


sample_from_probs = _library.register(
    "sample_from_probs", f"({_ARGUMENTS}) -> Tensor", _sample_new, fake=_new_tokens
)
sample_from_probs_into = _library.register(
    "sample_from_probs_into",
    f"(Tensor(a!) out, {_ARGUMENTS}) -> ()",
    _sample_into,
    fake=lambda *_: None,
)
